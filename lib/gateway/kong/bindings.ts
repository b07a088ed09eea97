/** Which plugin instances apply where, and in what order. */
import { formatPath, type Place } from '../../config/place.js'
import { suggestion } from '../../config/suggest.js'
import type { Binding, Route, Service, Step } from '../description.js'
import { readApart } from '../file/faults.js'
import type { Entity } from './entities.js'
import { readAiRateLimiting } from './plugins/ai-rate-limiting.js'
import { readCors } from './plugins/cors.js'
import { hideKeys, readKeyAuth } from './plugins/key-auth.js'
import type { KongFile, PluginReader } from './plugins/plugin.js'
import { readRateLimiting } from './plugins/rate-limiting.js'
import { readRequestTransformer } from './plugins/request-transformer.js'
import {
  filterPlugin,
  readCorrelationId,
  readPrometheus,
  readRequestSizeLimiting
} from './plugins/small-plugins.js'

/** In the order that they run. */
const PLUGINS = new Map<string, PluginReader>([
  ['correlation-id', readCorrelationId],
  ['cors', readCors],
  ['key-auth', readKeyAuth],
  ['request-size-limiting', readRequestSizeLimiting],
  ['rate_limit', filterPlugin('rate_limit')],
  ['rate-limiting', readRateLimiting],
  ['ai-rate-limiting-advanced', readAiRateLimiting],
  ['token_rate_limit', filterPlugin('token_rate_limit')],
  ['request-transformer', readRequestTransformer],
  ['prometheus', readPrometheus]
])
const NAMES = [...PLUGINS.keys()]
const AUTHENTICATION = NAMES.indexOf('key-auth')

/** The most specific scope comes first. */
const PRECEDENCE = [
  'consumer route service',
  'group route service',
  'consumer route',
  'consumer service',
  'group route',
  'group service',
  'route service',
  'consumer',
  'group',
  'route',
  'service',
  ''
]

export interface Targets {
  readonly services: ReadonlyMap<Entity, Service>
  readonly routes: ReadonlyMap<Entity, Route>
}

export function readBindings(file: KongFile, targets: Targets): Binding[] {
  const bindings: Binding[] = []
  const seen = new Map<string, Place>()
  const allServices = [...targets.services.values()]
  for (const entity of file.entities.all('plugins')) {
    if (isSupported(entity, file) && entity.fields?.enabled && isFirstInScope(entity, seen)) {
      bindings.push(...readInstance(entity, file, targets, allServices))
    }
  }
  for (const [{ fields }, route] of targets.routes as ReadonlyMap<Entity<'routes'>, Route>) {
    if (fields!.protocols?.includes('http') !== false) continue
    bindings.push(builtIn('https only', requireHttps(fields!.https_redirect_status_code), -1, route))
  }
  if (file.directory.credentials.size > 0) {
    // The limiters may count by the key's header, and the transformer then puts the provider's key there.
    bindings.push(
      builtIn('hide consumer keys', hideKeys(file), NAMES.indexOf('request-transformer') - 0.5, undefined)
    )
  }
  return bindings
}

function isSupported({ written: { name, enabled }, place }: Entity, { warn }: KongFile): boolean {
  if (typeof name !== 'string') return false
  if (PLUGINS.has(name)) return true
  if (enabled === false) warn(place.at('name'), `the plugin "${name}" is not supported, but it is disabled`)
  else {
    const hint = name.endsWith('-advanced') ? '' : suggestion(name, NAMES)
    place
      .at('name')
      .fault(`the plugin "${name}" is not supported${hint || `. These are: ${NAMES.join(', ')}`}`)
  }
  return false
}

function isFirstInScope({ written, parents, place }: Entity, seen: Map<string, Place>): boolean {
  const { consumers, consumer_groups: groups, routes, services } = parents
  // A reference that leads nowhere has its own fault.
  if (
    (written.consumer && !consumers) ||
    (written.consumer_group && !groups) ||
    (written.route && !routes) ||
    (written.service && !services)
  )
    return true
  const identity = JSON.stringify([
    written.name,
    ...[consumers, groups, routes, services].map((parent) => parent?.place.path)
  ])
  const first = seen.get(identity)
  if (first) place.fault(`repeats the plugin at ${formatPath(first.path)} for the same scope; remove one`)
  else seen.set(identity, place)
  return !first
}

function readInstance(
  { fields, parents, place }: Entity<'plugins'>,
  file: KongFile,
  targets: Targets,
  allServices: Service[]
): Binding[] {
  const { name, config = {}, protocols = ['http'] } = fields!
  const position = NAMES.indexOf(name)
  const isEarly = position <= AUTHENTICATION
  const { consumers: consumer, consumer_groups: group } = parents
  if (consumer && group) place.fault('cannot be for both a consumer and a group')
  if (isEarly && (consumer ?? group))
    place.fault(`${name} runs before the consumer is known, so it cannot be scoped to one`)
  if (!protocols.includes('http')) {
    if (protocols.includes('https'))
      file.warn(place.at('protocols'), 'TLS ends before the gateway, so the plugin runs for plain HTTP too')
    else place.at('protocols').fault('has neither http nor https, so the plugin would never run')
  }

  const owner = consumer ? file.directory.consumers.get(consumer) : group && file.directory.groups.get(group)
  const route = parents.routes && targets.routes.get(parents.routes)
  const service = parents.services && targets.services.get(parents.services)
  if (route && service && route.service !== service)
    place.fault('would never run: its route belongs to another service')
  const target = parents.routes ? route : service
  const isInService = (!parents.routes || route !== undefined) && (!parents.services || service !== undefined)

  const targetParts = [route && `route:${route.name}`, service && `service:${service.name}`]
  // This text is logged, so it has the consumer's id and not the name.
  const ownerPart = owner && ('name' in owner ? `group:${owner.name}` : `consumer:${owner.id}`)
  const ownService = route ? route.service : service
  const policy = readApart(place.at('config'), (configPlace) =>
    PLUGINS.get(name)!(config, {
      file,
      place: configPlace,
      scope: scopeText([ownerPart, ...targetParts]),
      targetScope: scopeText(targetParts),
      services: !isInService || target ? (ownService ? [ownService] : []) : allServices
    })
  )
  if (!policy || !isInService) return []

  const kinds = [consumer && 'consumer', group && 'group', route && 'route', service && 'service']
  const precedence = PRECEDENCE.indexOf(kinds.filter(Boolean).join(' '))
  return [{ policy: { ...policy, name }, target, owner, position, precedence, isEarly }]
}

function scopeText(parts: readonly (string | undefined)[]): string {
  return parts.filter(Boolean).join(',') || 'global'
}

function builtIn(name: string, step: Step, position: number, target: Route | undefined): Binding {
  const policy = { name, build: () => [step] }
  return { policy, target, owner: undefined, position, precedence: 0, isEarly: position <= AUTHENTICATION }
}

function requireHttps(status: number): Step {
  return {
    admit(exchange) {
      const { protocol, hostname, url } = exchange.request
      if (protocol === 'https') return undefined
      const headers: Record<string, string> =
        status === 426
          ? { connection: 'Upgrade', upgrade: 'TLS/1.2, HTTP/1.1' }
          : { location: `https://${hostname}${url}` }
      return exchange.refusal(status, 'Please use HTTPS protocol', headers)
    }
  }
}
