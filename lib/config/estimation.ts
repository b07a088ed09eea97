import type { rule } from '../../schemas/rule.js'
import type { Checked } from '../../schemas/types.js'
import { roundUp } from '../round-up.js'
import { largestCapacity, type BudgetConfig } from './budget.js'
import type { Place } from './place.js'

type Rule = Checked<typeof rule>
type Strategy = NonNullable<Rule['estimation']>['strategy']

export interface EstimationConfig {
  /** `request_size` is what a rule without an estimation gets. */
  readonly strategy: Strategy | 'request_size'
  readonly multiplier: number
  readonly fallback: number | undefined
  readonly bytesPerToken: number
  /** By lower-case model name. */
  readonly modelMultipliers: ReadonlyMap<string, number>
  readonly defaultMultiplier: number
}

const DEFAULTS: EstimationConfig = {
  strategy: 'request_size',
  multiplier: 1,
  fallback: undefined,
  bytesPerToken: 4,
  modelMultipliers: new Map(),
  defaultMultiplier: 1
}

/** `budgets` are all those that the rule draws on: a configured estimate must fit each. */
export function readEstimation(
  rule: Rule,
  budgets: readonly BudgetConfig[],
  rulePlace: Place
): EstimationConfig {
  const { estimation: written, reserved_tokens: reserved } = rule
  if (reserved !== undefined) {
    if (written) rulePlace.fault('has both reserved_tokens and estimation; keep one')
    checkFit(reserved, budgets, rulePlace.at('reserved_tokens'))
    return { ...DEFAULTS, strategy: 'fixed', fallback: reserved }
  }
  if (!written) return DEFAULTS

  const place = rulePlace.at('estimation')
  const { strategy, multiplier, fallback_estimate: fallback } = written
  const stray = `does not apply to the strategy ${strategy}; remove it`
  if (strategy !== 'model_scaled') place.refuse(written, ['model_multipliers', 'default_multiplier'], stray)
  if (strategy !== 'input_plus_max_tokens' && strategy !== 'adaptive') {
    place.refuse(written, ['bytes_per_token'], stray)
  }
  if (strategy === 'fixed' && !fallback) {
    place
      .at('fallback_estimate')
      .fault('is required with the strategy fixed; expected a whole number above 0')
  }
  const defaultMultiplier = written.default_multiplier ?? DEFAULTS.defaultMultiplier
  if (fallback)
    checkFit(roundUp(fallback * multiplier * defaultMultiplier), budgets, place.at('fallback_estimate'))

  const modelMultipliers = Object.entries(written.model_multipliers ?? {})
  return {
    strategy,
    multiplier,
    fallback,
    bytesPerToken: written.bytes_per_token ?? DEFAULTS.bytesPerToken,
    modelMultipliers: new Map(modelMultipliers.map(([model, factor]) => [model.toLowerCase(), factor])),
    defaultMultiplier
  }
}

function checkFit(tokens: number, budgets: readonly BudgetConfig[], place: Place): void {
  for (const budget of budgets) {
    const capacity = largestCapacity(budget)
    if ((budget.unit === 'tokens' || budget.unit === 'output_tokens') && tokens > capacity) {
      place.fault(
        `an estimate of ${tokens} tokens can never fit the capacity ${capacity} of budget "${budget.name}"; lower it or raise the capacity`
      )
    }
  }
}
