import { isIPv4, isIPv6 } from 'node:net'
import ipaddr from 'ipaddr.js'

const MAPPED_PREFIX = '::ffff:'

/** A proxy may add a port or brackets; a socket may add a zone. */
const DECORATED = /^\[([^\]%]+)(?:%[^\]]*)?\](?::\d+)?$|^([\d.]+):\d+$|^([^%]+)%/

/** One text for every spelling of an address, or of its IPv6 network. Undefined when it is no address. */
export function addressKey(written: string | undefined, ipv6Prefix: number): string | undefined {
  if (written === undefined) return undefined
  const plain = written.startsWith(MAPPED_PREFIX) ? written.slice(MAPPED_PREFIX.length) : written
  if (isIPv4(plain)) return plain

  const decorated = DECORATED.exec(written)
  const address = decorated ? (decorated[1] ?? decorated[2] ?? decorated[3]!) : written
  if (isIPv4(address)) return address
  if (!isIPv6(address)) return undefined

  const parsed = ipaddr.IPv6.parse(address)
  if (parsed.isIPv4MappedAddress()) return parsed.toIPv4Address().toString()
  return parsed.parts
    .map((part, index) => {
      const hostBits = Math.min(16, Math.max(0, 16 * (index + 1) - ipv6Prefix))
      return ((part >> hostBits) << hostBits).toString(16)
    })
    .join(':')
}
