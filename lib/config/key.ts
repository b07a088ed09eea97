import { headerName } from '../../schemas/common.js'
import type { dimension, key } from '../../schemas/key.js'
import type { Checked } from '../../schemas/types.js'
import type { Place } from './place.js'

export type KeyPart = {
  /** Tells the parts of a key apart. It is stored, so it never changes. */
  readonly label: string
  /** A missing value is left out of the key instead of refusing the request. */
  readonly optional: boolean
} & KeyPartSource

export type KeyPartSource =
  | { readonly kind: 'subject' }
  | { readonly kind: 'header' | 'attribute'; readonly name: string }
  | { readonly kind: 'model'; readonly header: string | undefined }
  | {
      readonly kind: 'ip'
      readonly header: string | undefined
      readonly trustedHops: number
      readonly ipv6Prefix: number
    }

type Dimension = Checked<typeof dimension>
type DimensionMap = Exclude<Dimension, string>
type Missing = DimensionMap['missing']

const HEADER_NAME = new RegExp(headerName.pattern)
const SHORTCUTS = ['header', 'attribute', 'model', 'ip'] as const
const FIELDS = [...SHORTCUTS, 'type', 'name', 'trusted_hops', 'ipv6_prefix'] as const

const TAGGED_FIELDS: Readonly<Record<NonNullable<DimensionMap['type']>, readonly string[]>> = {
  global: [],
  authenticated_subject: [],
  ip: ['header', 'trusted_hops', 'ipv6_prefix'],
  model: ['header'],
  header: ['name'],
  attribute: ['name']
}

export function keyPart(source: KeyPartSource, optional = false): KeyPart {
  return { ...source, optional, label: 'name' in source ? `${source.kind}:${source.name}` : source.kind }
}

/** Turns every spelling of a key into a list of parts in a fixed order. The global key has none. */
export function readKey(written: Checked<typeof key>, place: Place): KeyPart[] {
  if (Array.isArray(written)) return readList(written, undefined, place)
  if (typeof written === 'object' && written.dimensions) {
    place.refuse(written, FIELDS, 'cannot stand beside "dimensions"; move it into that list')
    return readList(written.dimensions, written.missing, place.at('dimensions'))
  }
  const part = readDimension(written, undefined, place)
  return part ? [part] : []
}

function readList(dimensions: Dimension[], missing: Missing, place: Place): KeyPart[] {
  const parts: KeyPart[] = []
  dimensions.forEach((written, index) => {
    const itemPlace = place.at(index)
    const part = readDimension(written, missing, itemPlace)
    if (!part) {
      if (dimensions.length > 1 && itemPlace.isSound) {
        itemPlace.fault('"global" cannot be combined with other dimensions; remove it')
      }
    } else if (parts.some(({ label }) => label === part.label)) {
      itemPlace.fault(`the dimension ${part.label} is repeated; remove one`)
    } else parts.push(part)
  })
  return parts.sort((a, b) => (a.label < b.label ? -1 : 1))
}

function readDimension(written: Dimension, outerMissing: Missing, place: Place): KeyPart | undefined {
  const map: DimensionMap = typeof written === 'string' ? { type: written } : written
  const innerMissing = typeof map.header === 'object' ? map.header.missing : undefined
  const source = map.type ? readTagged(map, map.type, place) : readShortcut(map, place)
  return source && keyPart(source, (innerMissing ?? map.missing ?? outerMissing) === 'fallback')
}

function readShortcut(map: DimensionMap, place: Place): KeyPartSource | undefined {
  const shortcuts = SHORTCUTS.filter((field) => map[field] !== undefined)
  if (shortcuts.length !== 1) {
    place.fault(`expected exactly one of type, ${SHORTCUTS.join(', ')}; write several dimensions as a list`)
    return undefined
  }
  place.refuse(map, ['name', 'trusted_hops', 'ipv6_prefix'], `cannot stand beside "${shortcuts[0]}"`)
  if (map.ip) return readTagged(map.ip, 'ip', place.at('ip'))
  if (map.model) return readTagged(map.model, 'model', place.at('model'))
  if (map.attribute !== undefined) return { kind: 'attribute', name: map.attribute }
  return readTagged({ name: typeof map.header === 'object' ? map.header.name : map.header }, 'header', place)
}

function readTagged(
  map: DimensionMap,
  type: NonNullable<DimensionMap['type']>,
  place: Place
): KeyPartSource | undefined {
  const strays = FIELDS.filter((field) => field !== 'type' && !TAGGED_FIELDS[type].includes(field))
  place.refuse(map, strays, `does not apply to a dimension of type ${type}`)
  if (typeof map.header === 'object') place.at('header').fault('got a map; expected a header name')
  const header = typeof map.header === 'string' ? map.header.toLowerCase() : undefined

  switch (type) {
    case 'global':
      return undefined
    case 'authenticated_subject':
      return { kind: 'subject' }
    case 'model':
      return { kind: 'model', header }
    case 'ip':
      return { kind: 'ip', header, trustedHops: map.trusted_hops ?? 0, ipv6Prefix: map.ipv6_prefix ?? 128 }
    default:
      if (map.name === undefined) {
        place.at('name').fault(`is required; expected the name of the ${type}`)
        return undefined
      }
      if (type === 'attribute') return { kind: type, name: map.name }
      if (!HEADER_NAME.test(map.name)) {
        place.at('name').fault(`got ${JSON.stringify(map.name)}; expected a header name`)
      }
      return { kind: type, name: map.name.toLowerCase() }
  }
}
