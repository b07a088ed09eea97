import { createHash } from 'node:crypto'
import { formatPath } from '../../config/place.js'
import type { Attributes } from '../../core/call.js'
import type { Consumer, Group } from '../description.js'
import { endsInBareVariable } from '../file/references.js'
import { headerValue } from '../serve/exchange.js'
import { tagValues, type Entities, type Entity } from './entities.js'

export interface Credential {
  readonly consumer: Consumer
  readonly idHeader: string
  readonly digest: string
}

export interface Directory {
  readonly consumers: Map<Entity, Consumer>
  readonly groups: Map<Entity, Group>
  /** By key, spelled as Node reads it from a header. */
  readonly credentials: Map<string, Credential>
}

export function readDirectory(entities: Entities): Directory {
  const groups = new Map<Entity, Group>()
  const memberships = new Map<Entity | undefined, Set<Group | undefined>>(
    entities.all('consumers').map((entity) => [entity, new Set()])
  )
  for (const entity of entities.all('consumer_groups')) {
    if (!entity.fields) continue
    const { name, id = derivedId('group', name), consumers = [] } = entity.fields
    const group = { id, name }
    groups.set(entity, group)
    consumers.forEach((reference, index) => {
      memberships.get(entities.find('consumers', reference, entity.place.at('consumers', index)))?.add(group)
    })
  }

  const consumers = new Map<Entity, Consumer>()
  const subjects = new Map<string, Consumer>()
  for (const entity of entities.all('consumers')) {
    const { fields, place } = entity
    if (!fields) continue
    const joined = memberships.get(entity)!
    fields.groups?.forEach((reference, index) => {
      const found = entities.find('consumer_groups', reference, place.at('groups', index))
      joined.add(found && groups.get(found))
    })
    const { username, custom_id: customId } = fields
    const subject = username ?? customId
    if (subject === undefined) {
      place.fault('needs a "username" or a "custom_id"')
      continue
    }
    const ownGroups = [...joined]
      .filter((group) => group !== undefined)
      .sort((a, b) => (a.name < b.name ? -1 : 1))
    const identity = { subject, attributes: attributesOf(fields.tags, ownGroups) }
    const id = fields.id ?? derivedId('consumer', subject)
    const headers = {
      'x-consumer-id': headerValue(id),
      'x-consumer-username': username && headerValue(username),
      'x-consumer-custom-id': customId && headerValue(customId)
    }
    const consumer = { id, username, customId, groups: ownGroups, identity, headers }
    const namesake = subjects.get(subject)
    if (namesake && (namesake.username === undefined) !== (username === undefined)) {
      place.fault("would share budgets with another consumer: one's custom_id is the other's username")
    }
    subjects.set(subject, consumer)
    consumers.set(entity, consumer)
  }
  return { consumers, groups, credentials: readCredentials(entities, consumers) }
}

function attributesOf(tags: readonly string[] | undefined, groups: readonly Group[]): Attributes {
  const values = tagValues(tags)
  if (groups.length > 0)
    values.set('groups', [...groups.map(({ name }) => name), ...(values.get('groups') ?? [])])
  const attributes = Object.create(null) as Record<string, string | string[]>
  for (const [name, listed] of values) {
    const distinct = [...new Set(listed)]
    attributes[name] = distinct.length === 1 ? distinct[0]! : distinct
  }
  return attributes
}

function readCredentials(
  entities: Entities,
  consumers: ReadonlyMap<Entity, Consumer>
): Map<string, Credential> {
  const credentials = new Map<string, Credential>()
  const firstUses = new Map<string, Entity>()
  const counts = new Map<Consumer, number>()
  for (const entity of entities.all('keyauth_credentials')) {
    const { fields, parents, place } = entity
    if (!fields) continue
    if (!parents.consumers && !fields.consumer) place.at('consumer').fault('is required')
    if (endsInBareVariable(fields.key))
      place.at('key').fault('would make the name of a variable the key; write it as ${NAME}')
    const firstUse = firstUses.get(fields.key)
    if (firstUse) place.at('key').fault(`is the same key as at ${formatPath(firstUse.place.path)}`)
    else firstUses.set(fields.key, entity)

    const consumer = parents.consumers && consumers.get(parents.consumers)
    if (!consumer) continue
    const ordinal = (counts.get(consumer) ?? 0) + 1
    counts.set(consumer, ordinal)
    credentials.set(headerValue(fields.key), {
      consumer,
      // The upstream gets this id, so it is not made from the key.
      idHeader: headerValue(fields.id ?? derivedId('credential', `${consumer.id} ${ordinal}`)),
      digest: derivedId('key', fields.key)
    })
  }
  return credentials
}

/** A UUID that is the same on every load and every replica. */
function derivedId(kind: string, name: string): string {
  const hex = createHash('sha256').update(`${kind} ${name}`).digest('hex')
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`
}
