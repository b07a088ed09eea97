import type { backend } from '../../schemas/backend.js'
import type { Checked } from '../../schemas/types.js'
import type { Connection } from '../ledger/valkey/options.js'
import { toMilliseconds } from './duration.js'
import type { Place } from './place.js'

export interface StoreConfig {
  /** Undefined for the host's own client. */
  readonly connection: Exclude<Connection, { kind: 'client' }> | undefined
  readonly namespace: string
  readonly connectTimeoutMs: number
  readonly operationTimeoutMs: number
}

export interface BackendConfig {
  /** Undefined for the memory backend. */
  readonly store: StoreConfig | undefined
  readonly failsOpen: boolean
}

type Backend = Checked<typeof backend>

export const MEMORY_BACKEND: BackendConfig = { store: undefined, failsOpen: false }

const SCHEMES = ['redis:', 'valkey:', 'rediss:', 'valkeys:']
const TLS_SCHEME = /^(rediss|valkeys):/i
const LONGEST_TIMEOUT_MS = 60_000

export function readBackend(
  written: Backend | undefined,
  place: Place,
  hasHostClient: boolean
): BackendConfig {
  if (!written) return MEMORY_BACKEND
  if (written.kind === 'memory') {
    const sharedOnly = ['on_failure', 'connect_timeout', 'operation_timeout', 'sentinel', 'cluster'] as const
    place.refuse(written, sharedOnly, 'does not apply to the memory backend; set kind: valkey or remove it')
    return MEMORY_BACKEND
  }
  const connection = readConnection(written, place)
  if (!connection && !hasHostClient) {
    place.fault(
      'needs url, sentinel or cluster, or a client: pass the "redis" option or register @fastify/redis first'
    )
  }
  return {
    failsOpen: written.on_failure === 'open',
    store: {
      connection,
      namespace: written.namespace,
      connectTimeoutMs: readTimeout(written.connect_timeout ?? '500ms', place.at('connect_timeout')),
      operationTimeoutMs: readTimeout(written.operation_timeout ?? '500ms', place.at('operation_timeout'))
    }
  }
}

function readConnection({ url, sentinel, cluster }: Backend, place: Place): StoreConfig['connection'] {
  if ([url, sentinel, cluster].filter((way) => way !== undefined).length > 1) {
    place.fault('expected only one of url, sentinel and cluster')
  }
  if (url !== undefined) return { kind: 'url', url: readUrl(url, place.at('url')) }
  if (cluster) return { kind: 'cluster', nodes: readAddresses(cluster.nodes, place.at('cluster', 'nodes')) }
  if (!sentinel) return undefined

  if (sentinel.tls_insecure) {
    place
      .at('sentinel', 'tls_insecure')
      .fault('certificates are always checked; trust your own authority with NODE_EXTRA_CA_CERTS')
  }
  const endpoints = readAddresses(sentinel.endpoints, place.at('sentinel', 'endpoints'))
  return {
    kind: 'sentinel',
    endpoints: sentinel.tls ? endpoints.map((endpoint) => endpoint.replace(/^\w+:/, 'rediss:')) : endpoints,
    serviceName: sentinel.service_name,
    sentinelUsername: sentinel.sentinel_username,
    sentinelPassword: sentinel.sentinel_password,
    username: sentinel.redis_username,
    password: sentinel.redis_password,
    discoveryTimeoutMs: readTimeout(sentinel.discovery_timeout, place.at('sentinel', 'discovery_timeout'))
  }
}

/** Takes URLs or `host:port`. */
function readAddresses(addresses: string[], place: Place): string[] {
  const urls = addresses.map((address, index) =>
    readUrl(address.includes('://') ? address : `redis://${address}`, place.at(index))
  )
  if (new Set(urls.map((url) => TLS_SCHEME.test(url))).size > 1) {
    place.fault('mixes plain and TLS addresses; expected all of one kind')
  }
  return urls
}

function readUrl(written: string, place: Place): string {
  const url = URL.canParse(written) ? new URL(written) : undefined
  if (url && SCHEMES.includes(url.protocol) && url.hostname && /^\/?\d*$/.test(url.pathname)) return url.href
  // The value is not shown: it may hold a password.
  place.fault(
    'expected a URL such as redis://user:password@host:6379/0, with the scheme redis, rediss, valkey or valkeys and special characters percent-encoded'
  )
  return written
}

function readTimeout(duration: string, place: Place): number {
  const timeoutMs = toMilliseconds(duration)
  if (timeoutMs > LONGEST_TIMEOUT_MS) place.fault(`got "${duration}"; expected at most 60s`)
  return timeoutMs
}
