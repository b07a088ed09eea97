import { levelRuleName } from '../config/hierarchy.js'
import type { RuleSummary } from '../control/types.js'
import type { Metrics, Tally } from '../telemetry/metrics.js'
import { TOKEN_TYPES } from '../usage/usage.js'

/** What the charts show. */
export const FIGURES = [
  ...TOKEN_TYPES,
  'admitted',
  'denied',
  'hierarchy_denied',
  'soft_over_quota',
  'shadow_denied',
  'estimated',
  'actual'
] as const

export type FigureName = (typeof FIGURES)[number]

const NOTHING: Tally = { value: 0 }

/** Finds the counters of the rules of one name, and returns a function that reads them as `FIGURES`. */
export function figureReader(metrics: Metrics, rule: string, summaries: RuleSummary[]): () => number[] {
  const tokens = TOKEN_TYPES.map((type) => metrics.counter('usage_tokens', rule, type))
  const admitted = metrics.counter('requests', rule, 'admitted')
  const denied = metrics.counter('requests', rule, 'denied')
  const actual = metrics.counter('reconciled', rule)
  const refunded = metrics.counter('refunded', rule)
  const overage = metrics.counter('overage', rule)

  // Asking for a series starts it, so ask only for those that the rule has.
  const modes = summaries.map(({ enforcement }) => enforcement)
  const soft = modes.includes('soft') ? metrics.counter('requests', rule, 'soft_over_quota') : NOTHING
  const shadow = modes.includes('shadow') ? metrics.counter('shadow_denials', rule) : NOTHING
  const levels = summaries.flatMap(({ budgets }) => budgets.filter(({ scope }) => scope === 'level'))
  const levelDenials = [
    ...new Set(levels.map(({ name }) => metrics.counter('requests', levelRuleName(name), 'denied')))
  ]

  return () => [
    ...tokens.map(({ value }) => value),
    admitted.value,
    denied.value,
    levelDenials.reduce((sum, { value }) => sum + value, 0),
    soft.value,
    shadow.value,
    // The estimates of settled calls only, so that they line up with what those were charged.
    actual.value + refunded.value - overage.value,
    actual.value
  ]
}
