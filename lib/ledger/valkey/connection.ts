import { unescape } from 'node:querystring'
import type { ConnectionOptions } from 'node:tls'
import { Cluster, Redis, type RedisOptions } from 'ioredis'
import { LedgerError } from '../ledger.js'
import type { SentinelConnection, ValkeyOptions } from './options.js'
import { reportSentinelEvents } from './sentinel-events.js'

export type Client = Redis | Cluster

/** A client, with what depends on whether we or the host opened it. */
export interface Link {
  readonly client: Client
  readonly keyPrefix: string
  /** Says why a command failed, without credentials. */
  explain(error: unknown): LedgerError
  close(): void
}

const DEFAULT_PORT = 6379
const DEFAULT_SENTINEL_PORT = 26379
const SHORTEST_SILENCE_MS = 1000

export const retryDelayMs = (attempt: number): number => Math.min(attempt * 50, 500)

type Endpoint = Pick<RedisOptions, 'host' | 'port' | 'username' | 'password' | 'db' | 'tls'>

function parseEndpoint(text: string, defaultPort = DEFAULT_PORT): Endpoint {
  // The error of `new URL` would carry the text, password and all.
  if (!URL.canParse(text)) throw new TypeError('The address of the store is not a valid URL')
  const url = new URL(text)
  return {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port) || defaultPort,
    username: unescapeCredential(url.username),
    password: unescapeCredential(url.password),
    db: Number(url.pathname.slice(1)),
    tls: url.protocol === 'rediss:' || url.protocol === 'valkeys:' ? tlsOptions(url.hostname) : undefined
  }
}

const unescapeCredential = (text: string): string | undefined => unescape(text) || undefined

/** Hosted stores route by server name, which Node sends only when told to. */
const tlsOptions = (host: string): ConnectionOptions =>
  /^[\d.]+$|^\[/.test(host) ? {} : { servername: host }

function sharedOptions({ connectTimeoutMs, operationTimeoutMs }: ValkeyOptions): RedisOptions {
  return {
    protocol: 2,
    maintNotifications: 'disabled',
    connectTimeout: connectTimeoutMs,
    disconnectTimeout: 0,
    // A peer that has vanished never closes its socket.
    socketTimeout: Math.max(connectTimeoutMs + operationTimeoutMs, SHORTEST_SILENCE_MS),
    // The session decides what is sent again, once it knows what ran.
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    // After a failover, the same name leads to the new primary.
    reconnectOnError: (error) => error.message.includes('READONLY')
  }
}

function connectSentinel(connection: SentinelConnection, options: ValkeyOptions): Redis {
  const sentinels = connection.endpoints.map((url) => parseEndpoint(url, DEFAULT_SENTINEL_PORT))
  const tls = sentinels[0]?.tls && {}
  const client = new Redis({
    ...sharedOptions(options),
    retryStrategy: retryDelayMs,
    sentinels: sentinels.map(({ host, port }) => ({ host, port })),
    name: connection.serviceName,
    username: connection.username,
    password: connection.password,
    sentinelUsername: connection.sentinelUsername ?? sentinels[0]?.username,
    sentinelPassword: connection.sentinelPassword ?? sentinels[0]?.password,
    sentinelRetryStrategy: retryDelayMs,
    sentinelReconnectStrategy: retryDelayMs,
    sentinelCommandTimeout: connection.discoveryTimeoutMs / sentinels.length,
    failoverDetector: true,
    tls,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined
  })
  reportSentinelEvents(client, connection.discoveryTimeoutMs, (event) => options.onSentinel?.(event))
  return client
}

function connectCluster(urls: string[], options: ValkeyOptions): Cluster {
  const nodes = urls.map((url) => parseEndpoint(url))
  const { username, password, tls } = nodes[0] ?? {}
  return new Cluster(
    nodes.map(({ host, port }) => ({ host, port })),
    {
      redisOptions: { ...sharedOptions(options), username, password, tls },
      clusterRetryStrategy: retryDelayMs,
      slotsRefreshTimeout: options.connectTimeoutMs + options.operationTimeoutMs,
      retryDelayOnTryAgain: 20
    }
  )
}

function connect(options: ValkeyOptions): Client {
  const { connection } = options
  switch (connection.kind) {
    case 'url':
      return new Redis({
        ...sharedOptions(options),
        ...parseEndpoint(connection.url),
        retryStrategy: retryDelayMs
      })
    case 'sentinel':
      return connectSentinel(connection, options)
    case 'cluster':
      return connectCluster(connection.nodes, options)
    case 'client':
      return connection.client
  }
}

function unavailable(error: unknown): LedgerError {
  const { message, code } = error as NodeJS.ErrnoException
  // A server that does not know a command repeats its arguments, which for AUTH are credentials.
  const cause = message.replace(/,? with args beginning with.*/s, '') || code
  return new LedgerError('unavailable', `The store is unavailable: ${cause}`)
}

/** Starts to connect, and keeps reconnecting until closed. */
export function openLink(options: ValkeyOptions): Link {
  const client = connect(options)
  const keyPrefix = client.options.keyPrefix ?? ''
  if (options.connection.kind === 'client') return { client, keyPrefix, explain: unavailable, close() {} }

  // A command only learns that the connection closed. The reason comes as an event.
  let connectionError: Error | undefined
  client.on('ready', () => (connectionError = undefined))
  client.on('error', (error: Error & { command?: { name: string }; lastNodeError?: Error }) => {
    if (error.name !== 'MaxRetriesPerRequestError') connectionError = error.lastNodeError ?? error
    // ioredis would carry on in database 0.
    if (error.command?.name === 'select') client.disconnect(true)
  })
  return {
    client,
    keyPrefix,
    explain: (error) => unavailable(connectionError ?? error),
    close: () => client.disconnect()
  }
}
