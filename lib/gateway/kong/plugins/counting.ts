/** What Kong's two limiters have in common: whom they count, and where. */
import { createHash } from 'node:crypto'
import type { rateLimiting, redis } from '../../../../schemas/gateway/kong-plugins.js'
import type { Checked } from '../../../../schemas/types.js'
import type { Place } from '../../../config/place.js'
import { addressKey } from '../../../core/address.js'
import type { Exchange } from '../../serve/exchange.js'
import type { PluginSite } from './plugin.js'

type RateLimiting = Checked<typeof rateLimiting>

export type CallerOf = (exchange: Exchange) => string

const LONGEST_PLAIN_KEY = 200

/** Keeps a counter's key within the ledger's limit. */
export function shortKey(key: string): string {
  return key.length > LONGEST_PLAIN_KEY ? digest(key) : key
}

export function digest(text: string): string {
  return createHash('sha256').update(text).digest('base64url')
}

export function clientAddress({ ip }: Exchange): string | undefined {
  return addressKey(ip, 128)
}

/** As in Kong, a request without the identifier is counted by its address. */
export function callerOf(
  kind: RateLimiting['limit_by'],
  { header_name: headerName, path }: Pick<RateLimiting, 'header_name' | 'path'>,
  place: Place
): CallerOf {
  if (kind === 'header' && !headerName) place.at('header_name').fault('is required to count by header')
  if (kind === 'path' && !path) place.at('path').fault('is required to count by path')
  const header = headerName?.toLowerCase() ?? ''
  const readers: Record<typeof kind, (exchange: Exchange) => string | undefined> = {
    consumer: ({ consumer }) => consumer?.id,
    'consumer-group': ({ consumer }) => consumer?.groups[0]?.id,
    credential: ({ credentialDigest }) => credentialDigest,
    service: ({ route }) => route.service?.name,
    header: (exchange) => exchange.firstHeader(header),
    path: ({ routedPath }) => (routedPath === path ? path : undefined),
    ip: () => undefined
  }
  const read = readers[kind]
  return (exchange) => {
    const value = read(exchange)
    // Marked, so that a header cannot name another caller's address.
    return value ? shortKey(`=${value}`) : `@${clientAddress(exchange)}`
  }
}

export interface BackendBlock {
  readonly kind: 'valkey'
  readonly url: string
  readonly namespace: string
  readonly on_failure: 'open' | 'closed'
  readonly connect_timeout: string
  readonly operation_timeout: string
}

/** Kong's Redis settings as a filter's `backend`. */
export function redisBackend(
  written: Checked<typeof redis>,
  failsOpen: boolean,
  { file, place }: PluginSite
): BackendBlock {
  const { host, port = 6379, database = 0, username = '', password = '', ssl, timeout = 2000 } = written
  if (host === undefined) place.at('redis', 'host').fault('is required to count in Redis')
  if (ssl && (written.server_name ?? host) !== host) {
    place.at('redis', 'server_name').fault('is not supported: the certificate is checked against "host"')
  }
  if (ssl && !written.ssl_verify) {
    file.warn(
      place.at('redis', 'ssl_verify'),
      "the store's certificate is always checked; trust your own authority with NODE_EXTRA_CA_CERTS"
    )
  }
  const account =
    username || password ? `${encodeURIComponent(username)}:${encodeURIComponent(password)}@` : ''
  return {
    kind: 'valkey',
    url: `${ssl ? 'rediss' : 'redis'}://${account}${host ?? 'localhost'}:${port}/${database}`,
    namespace: 'praxis:kong',
    on_failure: failsOpen ? 'open' : 'closed',
    connect_timeout: `${written.connect_timeout ?? timeout}ms`,
    operation_timeout: `${written.read_timeout ?? timeout}ms`
  }
}
