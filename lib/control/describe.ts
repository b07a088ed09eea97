/** Rules and accounts as users see them: in dollars, and with the names of the configuration. */
import { createHash } from 'node:crypto'
import { ledgerScale, type BudgetConfig } from '../config/budget.js'
import { toMilliseconds } from '../config/duration.js'
import type { Account, AccountState } from '../ledger/ledger.js'
import type { Rule, RuleBudget } from '../token-limit/rule.js'
import { partName, partsNeeded } from './caller.js'
import type { BudgetReading, RuleSummary } from './types.js'

type BudgetSummary = RuleSummary['budgets'][number]

const KEY_ID_LENGTH = 12

const summaries = new WeakMap<Rule, RuleSummary>()

/** The same object for as long as the rule is in service. */
export function describeRule(rule: Rule): RuleSummary {
  if (!summaries.has(rule)) summaries.set(rule, summarise(rule))
  return summaries.get(rule)!
}

function summarise({ config, filter: { source }, budgets }: Rule): RuleSummary {
  const optional = new Map<string, boolean>()
  for (const part of budgets.flatMap(partsNeeded)) {
    optional.set(partName(part), part.optional || optional.get(partName(part)) === true)
  }
  return {
    filter: source.filterId,
    rule: config.name,
    enforcement: config.enforcement,
    backend: source.ledger.backend,
    key_parts: Array.from(optional, ([name, optional]) => ({ name, optional })),
    budgets: budgets.map((budget) => ({
      ...describeBudget(budget),
      capacity: describeCapacity(budget.config)
    }))
  }
}

export function describeAccount(budget: RuleBudget, account: Account, state: AccountState): BudgetReading {
  const scale = ledgerScale(budget.config.unit)
  const { override } = state
  return {
    ...describeBudget(budget),
    key_id: createHash('sha256').update(account.key).digest('hex').slice(0, KEY_ID_LENGTH),
    capacity: state.capacity / scale,
    configured_capacity: account.capacity / scale,
    // A token bucket refills by fractions, which no request can spend.
    used: Math.ceil(state.used) / scale,
    held: state.held / scale,
    remaining: Math.floor(state.remaining) / scale,
    resets_in_ms: Math.ceil(state.resetMs),
    override: override ? { capacity: override.capacity / scale, expires_in_ms: override.expiresInMs } : null
  }
}

function describeBudget({ config, scope }: RuleBudget): Omit<BudgetSummary, 'capacity'> {
  const { name, unit, algorithm, key } = config
  const renewal = describeRenewal(config)
  return { name, scope, unit, algorithm: algorithm.kind, renewal, keyed_by: key.map(partName) }
}

function describeRenewal({ algorithm, unit }: BudgetConfig): string {
  switch (algorithm.kind) {
    case 'sliding_window': {
      const step = ['d', 'h', 'm', 's', 'ms'].find(
        (step) => !(algorithm.windowMs % toMilliseconds(`1${step}`))
      )
      return `in any ${algorithm.windowMs / toMilliseconds(`1${step}`)}${step}`
    }
    case 'token_bucket':
      return `refilled at ${algorithm.refillPerSecond / ledgerScale(unit)} a second`
    case 'calendar':
      return `each ${algorithm.period} (${algorithm.timeZone})`
    case 'concurrency':
      return 'at once'
  }
}

function describeCapacity({ capacity, unit }: BudgetConfig): BudgetSummary['capacity'] {
  const scale = ledgerScale(unit)
  if (typeof capacity === 'number') return capacity / scale
  return {
    by: capacity.attribute,
    values: Object.fromEntries(Array.from(capacity.values, ([value, amount]) => [value, amount / scale])),
    default: capacity.fallback === undefined ? null : capacity.fallback / scale
  }
}
