import type { tokenRateLimit } from '../../schemas/filters.js'
import { rule } from '../../schemas/rule.js'
import type { Checked } from '../../schemas/types.js'
import { readBackend, type BackendConfig } from './backend.js'
import { readBudgets, type BudgetConfig } from './budget.js'
import { toMilliseconds } from './duration.js'
import { levelRuleName, LEVELS, readHierarchy } from './hierarchy.js'
import { readKey } from './key.js'
import { isCatchAll } from './match.js'
import type { Place } from './place.js'
import { readPrices, type PricesConfig } from './prices.js'
import { overlay, readRule, type Rates, type RuleConfig } from './rule.js'

type Filter = Checked<typeof tokenRateLimit>

export type Unmetered = NonNullable<Filter['allow_unmetered']>[number]
export type LogLevel = Filter['log_level']

export interface BodyLimits {
  readonly maxBodyBytes: number
  readonly maxBufferedBytes: number
}

export interface TokenLimitConfig {
  readonly type: 'token_rate_limit'
  readonly name: string | undefined
  readonly backend: BackendConfig
  readonly rules: readonly RuleConfig[]
  readonly budgets: readonly BudgetConfig[]
  readonly hierarchy: readonly BudgetConfig[]
  readonly rejectsUnmatched: boolean
  /** Undefined when nothing needs a price. */
  readonly prices: PricesConfig | undefined
  readonly maxKeys: number
  readonly maxReservations: number
  readonly bodyLimits: BodyLimits
  readonly allowUnmetered: readonly Unmetered[]
  readonly includeUsage: boolean
  readonly missingUsageCostsEstimate: boolean
  readonly logLevel: LogLevel
  readonly records:
    { readonly stream: string; readonly maxLength: number; readonly identity: boolean } | undefined
}

const UNWEIGHTED: Rates = { input: 1, cached_input: 1, cache_write: 1, output: 1, reasoning: 1 }
const DEFAULT_LEASE_MS = toMilliseconds(rule.properties.reservation_timeout.default)

/** Reads each part that passed the schema, so that one start-up lists as many faults as it can. */
export function readTokenLimit(written: Filter, place: Place, hasHostClient: boolean): TokenLimitConfig {
  const sound: Partial<Filter> = Object.fromEntries(
    Object.entries(written).filter(([field]) => place.at(field).isSound)
  )

  const writtenRules = place.at('rules').hasOwnFault ? [] : written.rules
  const soundRules = writtenRules.map((rule, index) => (place.at('rules', index).isSound ? rule : undefined))

  const backend = readBackend(sound.backend, place.at('backend'), hasHostClient)
  const key = readKey(sound.key ?? 'global', place.at('key'))
  const budgets = readBudgets(sound.budgets ?? [], { key, leaseMs: DEFAULT_LEASE_MS }, place.at('budgets'))
  const hierarchy = readHierarchy(sound.hierarchy ?? [], DEFAULT_LEASE_MS, place.at('hierarchy'))
  const defaults = {
    key,
    weights: overlay(UNWEIGHTED, sound.default_weights),
    sharedBudgets: [...hierarchy, ...budgets]
  }
  const rules = soundRules.flatMap((rule, index) =>
    rule ? [readRule(rule, defaults, place.at('rules', index))] : []
  )
  checkRuleNames(soundRules, place.at('rules'))

  const rejectsUnmatched = written.on_no_match === 'reject'
  const coversAll = rejectsUnmatched || rules.some(({ match }) => isCatchAll(match))
  if (hierarchy.length > 0 && rules.length === writtenRules.length && !coversAll) {
    place
      .at('hierarchy')
      .fault(
        'a request that matches no rule would skip it; add a rule without "match", or set on_no_match: reject'
      )
  }
  if (written.use_token_quota) {
    place.at('use_token_quota').fault('is not supported: usage is read from the response, so remove it')
  }
  const records = sound.usage_records
  if (records && !backend.store && place.at('backend').isSound) {
    place
      .at('usage_records')
      .fault('needs backend.kind: valkey; on the memory backend use the onUsage option')
  }

  const countsMoney = [...defaults.sharedBudgets, ...rules.flatMap((rule) => rule.budgets)].some(
    ({ unit }) => unit === 'usd'
  )
  const needsPrices = countsMoney || (records ?? written.prices ?? written.price_provider) !== undefined
  return {
    type: 'token_rate_limit',
    name: written.name,
    backend,
    rules,
    budgets,
    hierarchy,
    rejectsUnmatched,
    prices: needsPrices ? readPrices(sound.prices ?? {}, sound.price_provider, place) : undefined,
    maxKeys: written.max_keys,
    maxReservations: written.max_reservations,
    bodyLimits: { maxBodyBytes: written.max_body_bytes, maxBufferedBytes: written.max_buffered_bytes },
    allowUnmetered: written.allow_unmetered ?? [],
    includeUsage: written.include_usage,
    missingUsageCostsEstimate: written.missing_usage === 'estimate',
    logLevel: written.log_level,
    records: records && { stream: records.stream, maxLength: records.max_length, identity: records.identity }
  }
}

function checkRuleNames(rules: ({ name: string } | undefined)[], place: Place): void {
  const names = rules.map((rule) => rule?.name)
  place.refuseRepeats(names, 'name')
  for (const reserved of LEVELS.map(levelRuleName)) {
    if (names.includes(reserved)) {
      place
        .at(names.indexOf(reserved), 'name')
        .fault(`"${reserved}" is reserved for the hierarchy; use another name`)
    }
  }
}
