import type { rule } from '../../schemas/rule.js'
import type { Checked } from '../../schemas/types.js'
import type { Enforcement } from '../ledger/ledger.js'
import type { TokenType } from '../usage/usage.js'
import { readBudget, readBudgets, type BudgetConfig } from './budget.js'
import { toMilliseconds } from './duration.js'
import { readEstimation, type EstimationConfig } from './estimation.js'
import { readKey, type KeyPart } from './key.js'
import { readMatch, type MatchConfig } from './match.js'
import type { Place } from './place.js'
import { readOverQuota, readTiers, type OverQuotaConfig, type TierConfig } from './upstream-headers.js'

/** What one token of each type costs. */
export type Rates = Readonly<Record<TokenType, number>>

export interface RuleConfig {
  readonly name: string
  readonly match: MatchConfig
  readonly budgets: readonly BudgetConfig[]
  readonly estimation: EstimationConfig
  readonly weights: Rates
  readonly leaseMs: number
  readonly enforcement: Enforcement
  readonly tiers: readonly TierConfig[]
  readonly overQuota: OverQuotaConfig | undefined
  readonly wait: { readonly maxMs: number; readonly maxWaiting: number } | undefined
  readonly clamp: { readonly min: number; readonly default: number } | undefined
}

/** What a rule takes from its filter. */
export interface RuleDefaults {
  readonly key: readonly KeyPart[]
  readonly weights: Rates
  /** The filter's own budgets and its hierarchy. */
  readonly sharedBudgets: readonly BudgetConfig[]
}

type Rule = Checked<typeof rule>

/** The name of a budget that is written on the rule itself. It is stored, so it never changes. */
const INLINE_BUDGET_NAME = 'default'

const INLINE_FIELDS = [
  'algorithm',
  'capacity',
  'unit',
  'window',
  'refill_rate',
  'period',
  'timezone'
] as const

export function readRule(written: Rule, defaults: RuleDefaults, place: Place): RuleConfig {
  const key = written.key === undefined ? defaults.key : readKey(written.key, place.at('key'))
  const leaseMs = toMilliseconds(written.reservation_timeout)
  const budgets = readRuleBudgets(written, { key, leaseMs }, defaults, place)
  const tiers = budgets[0] ? readTiers(written, budgets[0], place) : []

  if (budgets.length === 0) {
    place.refuse(written, ['tiers'], 'needs a budget on the rule itself')
    if (written.enforcement !== 'hard') place.at('enforcement').fault('needs a budget on the rule itself')
  }
  if (written.enforcement === 'soft') {
    place.refuse(
      written,
      ['max_wait', 'clamp_max_tokens'],
      'has no effect with enforcement: soft; remove one'
    )
  }
  const clamp = written.clamp_max_tokens
  if (clamp && clamp.min > clamp.default) {
    place
      .at('clamp_max_tokens', 'min')
      .fault(`got ${clamp.min}; expected at most "default", which is ${clamp.default}`)
  }

  return {
    name: written.name,
    match: readMatch(written.match ?? {}, place.at('match')),
    budgets,
    estimation: readEstimation(written, [...budgets, ...defaults.sharedBudgets], place),
    weights: overlay(defaults.weights, written.weights),
    leaseMs,
    enforcement: written.enforcement,
    tiers,
    overQuota: readOverQuota(written, tiers, place),
    wait:
      written.max_wait === undefined
        ? undefined
        : { maxMs: toMilliseconds(written.max_wait), maxWaiting: written.max_waiting },
    clamp
  }
}

export function overlay(base: Rates, written: Partial<Rates> | undefined): Rates {
  return {
    input: written?.input ?? base.input,
    cached_input: written?.cached_input ?? base.cached_input,
    cache_write: written?.cache_write ?? base.cache_write,
    output: written?.output ?? base.output,
    reasoning: written?.reasoning ?? base.reasoning
  }
}

function readRuleBudgets(
  written: Rule,
  inherited: Pick<BudgetConfig, 'key' | 'leaseMs'>,
  { sharedBudgets }: RuleDefaults,
  place: Place
): BudgetConfig[] {
  if (written.budgets) {
    place.refuse(written, INLINE_FIELDS, 'cannot stand beside "budgets"; move it into that list')
    written.budgets.forEach(({ name }, index) => {
      if (sharedBudgets.some((shared) => shared.name === name)) {
        place
          .at('budgets', index, 'name')
          .fault(`the filter has a budget or level named "${name}" too; rename one`)
      }
    })
    return readBudgets(written.budgets, inherited, place.at('budgets'))
  }
  const { algorithm, capacity } = written
  if (algorithm !== undefined && capacity !== undefined) {
    return [
      readBudget({ ...written, algorithm, capacity }, { ...inherited, name: INLINE_BUDGET_NAME }, place)
    ]
  }
  const drawsOnFilterOnly =
    sharedBudgets.length > 0 && INLINE_FIELDS.every((field) => written[field] === undefined)
  if (!drawsOnFilterOnly) {
    if (algorithm === undefined) {
      place
        .at('algorithm')
        .fault(
          'is required; expected sliding_window, token_bucket, calendar or concurrency, or a list of "budgets"'
        )
    }
    if (capacity === undefined) place.at('capacity').fault('is required; expected a number above 0')
  }
  return []
}
