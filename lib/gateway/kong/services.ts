import type { Service, Upstream } from '../description.js'
import { fieldsOf } from '../file/faults.js'
import { writtenPath } from '../serve/request-path.js'
import { splitHost } from '../serve/route-table.js'
import { tagValues, type Entities, type Entity } from './entities.js'

const DEFAULT_TARGET_PORT = '8000'

const PROVIDER_HOSTS: readonly (readonly [RegExp, string])[] = [
  [/(^|\.)api\.openai\.com$/, 'openai'],
  [/\.(openai|cognitiveservices|services\.ai)\.azure\.com$/, 'azure'],
  [/^api\.anthropic\.com$/, 'anthropic'],
  [/^bedrock[\w-]*\.[\w-]+\.amazonaws\.com$/, 'bedrock'],
  [/^api\.cohere\.(com|ai)$/, 'cohere'],
  [/(^generativelanguage|aiplatform)\.googleapis\.com$/, 'gemini'],
  [/\.huggingface\.(co|cloud)$/, 'huggingface'],
  [/\.mistral\.ai$/, 'mistral']
]

type Target = Entity<'targets'>

/** The services that are sound and enabled. */
export function readServices(entities: Entities): Map<Entity, Service> {
  const upstreams = new Map(entities.all('upstreams').map((upstream) => [upstream.written.name, upstream]))
  const targets = new Map<Entity | undefined, Target[]>(
    entities.all('upstreams').map((upstream) => [upstream, []])
  )
  for (const target of entities.all('targets')) {
    if (target.fields && !target.fields.upstream && !target.parents.upstreams)
      target.place.at('upstream').fault('is required')
    targets.get(target.parents.upstreams)?.push(target)
  }

  const services = new Map<Entity, Service>()
  for (const entity of entities.all('services')) {
    const { fields } = entity
    const url = fields?.enabled && readUrl(entity)
    if (!url) continue
    const balanced = upstreams.get(url.hostname) ?? (fields.url ? undefined : upstreams.get(fields.host))
    const upstream: Upstream = {
      targets: balanced
        ? readTargets(balanced, targets.get(balanced)!, url.protocol)
        : [{ origin: url.origin, weight: 1 }],
      hostHeader: balanced?.fields?.host_header,
      serverName: balanced?.fields?.host_header && splitHost(balanced.fields.host_header).name,
      verifiesTls: fields.tls_verify,
      connectTimeoutMs: fields.connect_timeout,
      readTimeoutMs: fields.read_timeout,
      retries: fields.retries
    }
    const host = upstream.serverName ?? new URL(upstream.targets[0]?.origin ?? url).hostname
    services.set(entity, {
      name: fields.name ?? fields.id ?? url.href,
      upstream,
      path: writtenPath(url.pathname),
      provider:
        tagValues(fields.tags).get('provider')?.[0]?.toLowerCase() ??
        PROVIDER_HOSTS.find(([hosts]) => hosts.test(host))?.[1]
    })
  }
  return services
}

function readUrl({ fields, place }: Entity<'services'>): URL | undefined {
  const { url: written, protocol, host, port, path = '' } = fields!
  if (written === undefined && host === undefined) {
    place.fault('needs a "url" or a "host"')
    return undefined
  }
  const text = written ?? `${protocol}://${host}:${port}${path}`
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname) return url
  // The value is not shown: it may hold a password.
  ;(written === undefined ? place : place.at('url')).fault(
    'expected an http:// or https:// address, without credentials or a query'
  )
  return undefined
}

function readTargets(
  { fields, place }: Entity<'upstreams'>,
  written: Target[],
  protocol: string
): Upstream['targets'] {
  if (!fields || written.some((target) => !target.fields)) return []
  const live = written.filter((target) => target.fields!.weight > 0)
  if (live.length === 0) place.fault('has no target with a weight above 0')
  if (live.length > 1 && (fields.algorithm !== 'round-robin' || fields.hash_on !== 'none')) {
    place
      .at(fields.hash_on === 'none' ? 'algorithm' : 'hash_on')
      .fault('is not supported with several targets; only round-robin is')
  }
  if (hasHealthChecks(fields.healthchecks)) place.at('healthchecks').fault('are not supported; turn them off')

  return live.flatMap((target) => {
    const { name, port = DEFAULT_TARGET_PORT } = splitHost(target.fields!.target)
    const origin = `${protocol}//${name}:${port}`
    if (URL.canParse(origin)) return { origin: new URL(origin).origin, weight: target.fields!.weight }
    target.place.at('target').fault('is not a valid host and port')
    return []
  })
}

/** decK writes the whole section out, with zeros for the checks that are off. */
function hasHealthChecks(written: unknown): boolean {
  const { active, passive } = fieldsOf(written)
  const { healthy, unhealthy } = fieldsOf(active)
  const { http_failures, tcp_failures, timeouts } = fieldsOf(fieldsOf(passive).unhealthy)
  const switches = [
    fieldsOf(healthy).interval,
    fieldsOf(unhealthy).interval,
    http_failures,
    tcp_failures,
    timeouts
  ]
  return switches.some((value) => Number(value) > 0)
}
