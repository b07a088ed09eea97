/** Both spellings of `ai-rate-limiting-advanced`, `llm_providers` and `policies`, as one list. */
import type { aiRateLimiting } from '../../../../schemas/gateway/kong-plugins.js'
import type { Checked } from '../../../../schemas/types.js'
import type { Place } from '../../../config/place.js'
import { addressKey } from '../../../core/address.js'
import type { Service } from '../../description.js'
import type { Exchange } from '../../serve/exchange.js'
import { callerOf, clientAddress, digest, shortKey } from './counting.js'
import type { PluginSite } from './plugin.js'

export type AiConfig = Checked<typeof aiRateLimiting>
type WrittenPolicy = NonNullable<AiConfig['policies']>[number]
type WrittenMatch = NonNullable<WrittenPolicy['match']>[number]

/** Limits on the tokens of some requests. */
export interface Allowance {
  /** For headers and messages. */
  readonly label: string
  /** For metrics and stored usage, so never a position. */
  readonly rule: string
  readonly identity: string
  readonly place: Place
  readonly limits: WrittenPolicy['limits']
  readonly isFixed: boolean
  readonly readsModel: boolean
  /** The request's counter. Undefined when the allowance does not apply to it. */
  readonly keyOf: (exchange: Exchange) => string | undefined
}

export function readAllowances(config: AiConfig, site: PluginSite): Allowance[] {
  const { llm_providers: providers = [], policies = [] } = config
  if (providers.length > 0 === policies.length > 0)
    site.place.fault('needs either "llm_providers" or "policies"')
  return providers.length > 0 ? providerAllowances(config, site) : policyAllowances(config, site)
}

function requireProviders(services: readonly Service[], place: Place): void {
  const unknown = services.find(({ provider }) => provider === undefined)
  if (unknown)
    place.fault(
      `the provider of service "${unknown.name}" is not known; give it a tag such as provider:openai`
    )
}

function providerAllowances(
  config: AiConfig,
  { file, place: configPlace, services }: PluginSite
): Allowance[] {
  const providers = config.llm_providers!
  const place = configPlace.at('llm_providers')
  const names: string[] = providers.map(({ name }) => name)
  place.refuseRepeats(names, 'name')
  const onlyProvider = names.length === 1 ? names[0] : undefined
  if (!onlyProvider) requireProviders(services, place)
  const unlisted = services.find(({ provider }) => provider !== undefined && !names.includes(provider))
  if (unlisted)
    file.warn(place, `has no entry for ${unlisted.provider}, so it does not limit service "${unlisted.name}"`)

  const caller = callerOf(config.identifier, config, configPlace)
  return providers.map(({ name, limit, window_size: windowSize }, index) => {
    const [limits, windows] = [[limit].flat(), [windowSize].flat()]
    if (limits.length !== windows.length) place.at(index).fault('needs as many limits as window sizes')
    return {
      label: name,
      rule: name,
      identity: config.identifier,
      place: place.at(index),
      limits: limits.map((limit, position) => ({ limit, window_size: windows[position] ?? 1 })),
      isFixed: config.window_type === 'fixed',
      readsModel: false,
      keyOf: (exchange) =>
        (exchange.route.service?.provider ?? onlyProvider) === name ? caller(exchange) : undefined
    }
  })
}

/** Every policy that matches applies. One without conditions takes the requests that no other does. */
function policyAllowances(config: AiConfig, site: PluginSite): Allowance[] {
  const conditional: Allowance[] = []
  const fallback: Allowance['keyOf'] = (exchange) =>
    conditional.some(({ keyOf }) => keyOf(exchange) !== undefined) ? undefined : '*'

  return (config.policies ?? []).map(({ id, match = [], limits, window_type: windowType }, index) => {
    const place = site.place.at('policies', index)
    if (match.some(({ type }) => type === 'provider')) requireProviders(site.services, place)
    const conditions = match.map((written, position) => readCondition(written, place.at('match', position)))
    const allowance: Allowance = {
      label: id ?? `policy-${index + 1}`,
      rule: id ?? 'policy',
      // A digest, because this is logged and the values may name a caller.
      identity: id ?? digest(JSON.stringify(match)),
      place,
      limits,
      isFixed: (windowType ?? config.window_type) === 'fixed',
      readsModel: match.some(({ type }) => type === 'model'),
      keyOf:
        match.length === 0
          ? fallback
          : (exchange) => {
              const parts = conditions.map((condition) => condition(exchange))
              return parts.includes(undefined) ? undefined : shortKey(JSON.stringify(parts))
            }
    }
    if (match.length > 0) conditional.push(allowance)
    return allowance
  })
}

/** Gives the condition's part of the counter's key, or undefined when it does not hold. */
function readCondition(
  { type, key, values = [], partition_by: partitions }: WrittenMatch,
  place: Place
): Allowance['keyOf'] {
  if (type === 'header' && key === undefined)
    place.at('key').fault('is required; expected the name of the header')
  const wanted = new Set(
    values.map((value, index) => {
      if (type !== 'ip') return type === 'model' ? value.toLowerCase() : value
      const address = addressKey(value, 128)
      if (address === undefined)
        place.at('values', index).fault('expected one IP address; ranges are not supported')
      return address
    })
  )
  const header = key?.toLowerCase() ?? ''
  // Each thing that the request has, by all its names. The first name goes into the key.
  const readers: Record<typeof type, (exchange: Exchange) => (string | undefined)[][]> = {
    consumer: ({ consumer }) => [[consumer?.id, consumer?.username, consumer?.customId]],
    consumer_group: ({ consumer }) => consumer?.groups.map(({ id, name }) => [id, name]) ?? [],
    header: (exchange) => [[exchange.firstHeader(header)]],
    ip: (exchange) => [[clientAddress(exchange)]],
    model: ({ model }) => [[model?.toLowerCase()]],
    path: ({ path }) => [[path]],
    provider: ({ route }) => [[route.service?.provider]]
  }
  return (exchange) => {
    const found = readers[type](exchange).find((names) =>
      names.some((name) => name && (wanted.size === 0 || wanted.has(name)))
    )
    return found && (partitions ? found[0] : '')
  }
}
