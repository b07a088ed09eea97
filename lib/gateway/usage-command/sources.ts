import { backend } from '../../../schemas/backend.js'
import { tokenRateLimit } from '../../../schemas/filters.js'
import type { Checked } from '../../../schemas/types.js'
import { readBackend, type StoreConfig } from '../../config/backend.js'
import { expandEnv } from '../../config/env.js'
import { Place } from '../../config/place.js'
import type { TokenLimitConfig } from '../../config/token-limit.js'
import { validate } from '../../config/validate.js'
import { openUsageStream, type UsageStream } from '../../ledger/valkey/usage-stream.js'
import { UsageError } from '../cli/command.js'
import type { StoreFlags } from './arguments.js'

export interface Source {
  readonly store: StoreConfig
  readonly stream: string
}

const DEFAULT_STREAM = tokenRateLimit.properties.usage_records.properties.stream.default

/** A filter's timeouts are meant for admission. A report may come from afar, and can wait. */
const SHORTEST_TIMEOUT_MS = 10_000

/** A stream that several filters write is listed once, or its records would count twice. */
export function sourcesOfFilters(filters: readonly TokenLimitConfig[], file: string): Source[] {
  const sources = new Map<string, Source>()
  for (const { backend, records } of filters) {
    const { store } = backend
    if (!store || !records) continue
    if (!store.connection) throw new Error(`A backend in ${file} has no address. Use --url instead.`)
    const identity = JSON.stringify([locationOf(store.connection), store.namespace, records.stream])
    sources.set(identity, { store, stream: records.stream })
  }
  if (sources.size === 0) throw new Error(`No filter in ${file} has usage_records.`)
  return [...sources.values()]
}

/** The same for every way of writing one store's address, whatever the credentials. */
function locationOf(connection: NonNullable<StoreConfig['connection']>): string[] {
  const located = (address: string): string => {
    const { hostname, port, pathname } = new URL(address)
    return `${hostname.toLowerCase()}:${port || 6379}/${Number(pathname.slice(1))}`
  }
  if (connection.kind === 'url') return [located(connection.url)]
  if (connection.kind === 'cluster') return connection.nodes.map(located).sort()
  return [connection.serviceName, ...connection.endpoints.map(located).sort()]
}

export function sourceOfFlags({ url, cluster, namespace, stream = DEFAULT_STREAM }: StoreFlags): Source {
  const place = new Place('the command line')
  const address = expandEnv(url, place.at('url'), process.env)
  const written = {
    kind: 'valkey',
    namespace,
    ...(cluster ? { cluster: { nodes: [address] } } : { url: address })
  }
  validate(backend, written, place)
  const store = place.isSound
    ? readBackend(written as Checked<typeof backend>, place, false).store
    : undefined
  if (store && place.isSound) return { store, stream }
  const { path, message } = place.faults[0]!
  throw new UsageError(`--${path[0] === 'namespace' ? 'namespace' : 'url'}: ${message}`)
}

export function openSource({ store, stream }: Source): UsageStream {
  const timeouts = {
    connectTimeoutMs: Math.max(store.connectTimeoutMs, SHORTEST_TIMEOUT_MS),
    operationTimeoutMs: Math.max(store.operationTimeoutMs, SHORTEST_TIMEOUT_MS)
  }
  return openUsageStream(
    { ...store, ...timeouts, connection: store.connection!, onConnectionError() {} },
    stream
  )
}
