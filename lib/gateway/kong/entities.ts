/** Flattens a Kong file: each entity, wherever it is nested, with its references followed. */
import type { JSONSchema } from 'json-schema-to-ts'
import { kongEntities } from '../../../schemas/gateway/kong.js'
import type { Checked } from '../../../schemas/types.js'
import type { Place } from '../../config/place.js'
import { check, faultUnknownName, fieldsOf, itemsOf } from '../file/faults.js'

export type Kind = keyof typeof kongEntities

type Fields = { [K in Kind]: Checked<(typeof kongEntities)[K]> }

export interface Entity<K extends Kind = Kind> {
  readonly kind: K
  readonly place: Place
  readonly written: Record<string, unknown>
  /** Undefined when the entity has a fault. It can still be referred to. */
  readonly fields: Fields[K] | undefined
  readonly parents: Partial<Record<Kind, Entity>>
}

const KINDS = Object.keys(kongEntities) as Kind[]

/** The field by which a child names a parent of each kind. */
const REFERENCE_FIELDS = {
  services: 'service',
  routes: 'route',
  upstreams: 'upstream',
  consumers: 'consumer',
  consumer_groups: 'consumer_group'
} as const

type ParentKind = keyof typeof REFERENCE_FIELDS

const NESTED: Partial<Record<Kind, readonly Kind[]>> = {
  services: ['routes', 'plugins'],
  routes: ['plugins'],
  upstreams: ['targets'],
  consumers: ['keyauth_credentials', 'plugins'],
  consumer_groups: ['plugins']
}

const NAME_FIELDS = ['id', 'name', 'username', 'custom_id']

export class Entities {
  private readonly lists = new Map(KINDS.map((kind) => [kind, [] as Entity[]]))
  /** By kind and field, then by that field's value. */
  private readonly names = new Map<string, Map<string, Entity>>()

  constructor(file: Record<string, unknown>, place: Place) {
    this.collect(file, KINDS, place, undefined)
    for (const entity of [...this.lists.values()].flat()) if (entity.fields) this.link(entity)
  }

  /** In the order of the file. */
  all<K extends Kind>(kind: K): readonly Entity<K>[] {
    return this.lists.get(kind) as Entity<K>[]
  }

  /** Follows a name, an id or a map that holds one. */
  find<K extends ParentKind>(kind: K, reference: string | object, place: Place): Entity<K> | undefined {
    const names = NAME_FIELDS.map((field) =>
      typeof reference === 'string' ? reference : fieldsOf(reference)[field]
    )
    for (const [index, name] of names.entries()) {
      const found = typeof name === 'string' && this.namesOf(kind, NAME_FIELDS[index]!).get(name)
      if (found) return found as Entity<K>
    }
    const known = this.namesOf(kind, kind === 'consumers' ? 'username' : 'name')
    faultUnknownName(
      place,
      names.find((name) => typeof name === 'string') ?? '',
      REFERENCE_FIELDS[kind],
      known
    )
    return undefined
  }

  private collect(
    holder: Record<string, unknown>,
    kinds: readonly Kind[],
    place: Place,
    parent: Entity | undefined
  ): void {
    for (const kind of Object.keys(holder) as Kind[]) {
      if (!kinds.includes(kind)) continue
      itemsOf(holder[kind]).forEach((item, index) => {
        const itemPlace = place.at(kind, index)
        const entity = {
          kind,
          place: itemPlace,
          written: fieldsOf(item),
          fields: check<JSONSchema, unknown>(kongEntities[kind], item, itemPlace),
          parents: parent ? { [parent.kind]: parent } : {}
        } as Entity
        this.lists.get(kind)!.push(entity)
        if (kind in REFERENCE_FIELDS) this.register(entity)
        this.collect(entity.written, NESTED[kind] ?? [], itemPlace, entity)
      })
    }
  }

  private register(entity: Entity): void {
    for (const field of NAME_FIELDS) {
      const name = entity.written[field]
      if (typeof name !== 'string') continue
      const known = this.namesOf(entity.kind, field)
      if (!known.has(name)) known.set(name, entity)
      else entity.place.at(field).fault(`got ${JSON.stringify(name)}; an earlier one has this ${field} too`)
    }
  }

  private link({ written, parents, place }: Entity): void {
    for (const [kind, field] of Object.entries(REFERENCE_FIELDS) as [ParentKind, string][]) {
      const reference = written[field] as string | object | undefined
      const parent = reference === undefined ? undefined : this.find(kind, reference, place.at(field))
      if (!parent) continue
      if ((parents[kind] ??= parent) !== parent)
        place.at(field).fault(`is not the ${field} that this is nested in; remove it`)
    }
  }

  private namesOf(kind: Kind, field: string): Map<string, Entity> {
    const key = `${kind}.${field}`
    if (!this.names.has(key)) this.names.set(key, new Map())
    return this.names.get(key)!
  }
}

/** The values of the tags of the form `name:value`, by name. */
export function tagValues(tags: readonly string[] = []): Map<string, string[]> {
  const values = new Map<string, string[]>()
  for (const tag of tags) {
    const colon = tag.indexOf(':')
    const [name, value] = [tag.slice(0, Math.max(0, colon)).trim(), tag.slice(colon + 1).trim()]
    if (!name || !value) continue
    if (!values.has(name)) values.set(name, [])
    values.get(name)!.push(value)
  }
  return values
}
