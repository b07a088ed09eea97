import type { rule } from '../../schemas/rule.js'
import type { Checked } from '../../schemas/types.js'
import { largestCapacity, readAmount, type BudgetConfig } from './budget.js'
import type { Place } from './place.js'

/** Names are in lower case. */
export type HeaderList = readonly (readonly [name: string, value: string])[]

export interface TierConfig {
  /** As written, for the metric's label. */
  readonly label: string
  readonly threshold: number
  readonly headers: HeaderList
}

export interface OverQuotaConfig {
  readonly headers: HeaderList
  readonly remainingHeader: string | undefined
  readonly usedHeader: string | undefined
}

type Rule = Checked<typeof rule>

const RESERVED_NAME =
  /^(host|content-length|transfer-encoding|connection|keep-alive|proxy-(authenticate|authorization|connection)|te|trailers?|upgrade|x-praxis-.*|x-ext-(protocol|agent)-.*)$/

export function readHeaders(headers: Record<string, string> | undefined, place: Place): HeaderList {
  const list = new Map<string, string>()
  for (const [name, value] of Object.entries(headers ?? {})) {
    if (list.has(name.toLowerCase()))
      place.at(name).fault('differs from another header only by letter case; keep one')
    list.set(name.toLowerCase(), value)
  }
  return [...list]
}

/** The tiers that add headers, lowest first. They measure the rule's first budget. */
export function readTiers(rule: Rule, budget: BudgetConfig, rulePlace: Place): TierConfig[] {
  const tiers = rule.tiers ?? []
  const capacity = largestCapacity(budget)
  return tiers.flatMap(({ capacity: written, action }, index) => {
    const place = rulePlace.at('tiers', index)
    const threshold = readAmount(written, budget.unit, place.at('capacity'))
    if (written <= (tiers[index - 1]?.capacity ?? 0)) {
      place.at('capacity').fault(`got ${written}; expected more than the tier before it`)
    }
    if (action.type === 'deny') {
      if (rule.enforcement === 'soft') place.fault('a deny tier contradicts enforcement: soft; remove one')
      if (index < tiers.length - 1) place.fault('a deny tier must be the last')
      if (threshold !== capacity)
        place.at('capacity').fault(`got ${written}; a deny tier must equal the rule's capacity`)
      return []
    }
    if (threshold > capacity)
      place.at('capacity').fault(`got ${written}; expected at most the rule's capacity`)
    const headers = readUpstreamHeaders(action.headers, place.at('action', 'headers'))
    if (headers.length === 0) place.at('action', 'headers').fault('an inject tier needs at least one header')
    return [{ label: String(written), threshold, headers }]
  })
}

export function readOverQuota(
  rule: Rule,
  tiers: TierConfig[],
  rulePlace: Place
): OverQuotaConfig | undefined {
  const place = rulePlace.at('over_quota')
  const written = rule.over_quota
  if (rule.enforcement !== 'soft') {
    if (written) place.fault('applies only with enforcement: soft')
    return undefined
  }
  if (!written) {
    place.fault('is required with enforcement: soft; expected the headers that mark a request as over budget')
    return undefined
  }

  const figureHeader = (figure: 'remaining' | 'used', defaultName: string): string | undefined => {
    const field = `${figure}_header` as const
    const name = written[field]?.toLowerCase() ?? defaultName
    if (written[`include_${figure}`]) return checkName(name, place.at(field))
    if (name !== defaultName) place.at(field).fault(`has no effect without include_${figure}: true`)
    return undefined
  }
  const overQuota = {
    headers: readUpstreamHeaders(written.headers, place.at('headers')),
    remainingHeader: figureHeader('remaining', 'x-ratelimit-remaining-tokens'),
    usedHeader: figureHeader('used', 'x-token-quota-used')
  }

  const names = headerNames([], overQuota)
  if (names.length === 0) place.fault('yields no header; set headers, include_remaining or include_used')
  const taken = new Set(headerNames(tiers, undefined))
  for (const name of names) {
    if (taken.has(name))
      place.fault(`the header ${name} is also set by a tier or by over_quota; use another name`)
    taken.add(name)
  }
  return overQuota
}

export function headerNames(tiers: readonly TierConfig[], overQuota: OverQuotaConfig | undefined): string[] {
  const fixed = [...tiers.flatMap(({ headers }) => headers), ...(overQuota?.headers ?? [])]
  const names = [...fixed.map(([name]) => name), overQuota?.remainingHeader, overQuota?.usedHeader]
  return names.filter((name) => name !== undefined)
}

function readUpstreamHeaders(headers: Record<string, string> | undefined, place: Place): HeaderList {
  for (const name of Object.keys(headers ?? {})) checkName(name.toLowerCase(), place.at(name))
  return readHeaders(headers, place)
}

function checkName(name: string, place: Place): string {
  if (RESERVED_NAME.test(name)) place.fault(`the header ${name} is reserved; use another name`)
  return name
}
