import { cluster } from '../../../schemas/gateway/praxis.js'
import type { Place } from '../../config/place.js'
import type { Address, Service } from '../description.js'
import { check, fieldsOf, itemsOf } from '../file/faults.js'
import { splitHost } from '../serve/route-table.js'

const DEFAULT_CONNECT_TIMEOUT_MS = 10_000

/** As long as the providers' SDKs wait for an answer. */
const DEFAULT_READ_TIMEOUT_MS = 600_000

/** By name. A cluster with a fault is there, but undefined. */
export type Clusters = ReadonlyMap<string, Service | undefined>

/** Reads a list whose items have names. An item with a fault keeps its name, so that references to it hold. */
export function readNamed<T>(
  list: unknown,
  place: Place,
  read: (item: unknown, place: Place) => T
): Map<string, T> {
  const items = itemsOf(list)
  const values = items.map((item, index) => read(item, place.at(index)))
  const names = items
    .map((item) => fieldsOf(item).name)
    .map((name) => (typeof name === 'string' ? name : undefined))
  place.refuseRepeats(names, 'name')
  return new Map(names.flatMap((name, index) => (name === undefined ? [] : [[name, values[index] as T]])))
}

export function readAddress(written: string, place: Place): Address {
  const { name, port } = splitHost(written)
  if (!URL.canParse(`http://${written}`)) place.fault('is not a valid host and port')
  return { host: name.replace(/^\[|\]$/g, ''), port: Number(port) }
}

export function readClusters(list: unknown, place: Place): Clusters {
  return readNamed(list, place, readCluster)
}

function readCluster(written: unknown, place: Place): Service | undefined {
  const fields = check(cluster, written, place)
  if (!fields) return undefined
  const { name, endpoints, tls } = fields
  const targets = endpoints.map((endpoint, index) => {
    const { address, weight = 1 } = typeof endpoint === 'string' ? { address: endpoint } : endpoint
    readAddress(address, place.at('endpoints', index))
    return { origin: `${tls ? 'https' : 'http'}://${address}`, weight }
  })
  const upstream = {
    targets,
    hostHeader: tls?.sni,
    serverName: tls?.sni,
    verifiesTls: tls?.verify ?? true,
    connectTimeoutMs:
      fields.total_connection_timeout_ms ?? fields.connection_timeout_ms ?? DEFAULT_CONNECT_TIMEOUT_MS,
    readTimeoutMs: fields.read_timeout_ms ?? DEFAULT_READ_TIMEOUT_MS,
    retries: targets.length - 1
  }
  return { name, upstream, path: '/', provider: undefined }
}
