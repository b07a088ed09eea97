import type { EstimationConfig } from '../config/estimation.js'
import { roundUp } from '../round-up.js'
import type { Usage } from '../usage/usage.js'
import type { Estimate } from './cost.js'
import { inputTokens, MOST_OUTPUT_TOKENS, totalOutputCap, type Demand } from './demand.js'
import { UsageHistory } from './usage-history.js'

/** Until something has been learned, a call that reaches a cap under this is left out. */
const LOW_CAP = 1024

/** Estimates a call's tokens by one rule's strategy. */
export class Estimator {
  private readonly history: UsageHistory | undefined

  constructor(private readonly config: EstimationConfig) {
    this.history = config.strategy === 'adaptive' ? new UsageHistory() : undefined
  }

  get needsBody(): boolean {
    return this.config.strategy !== 'fixed'
  }

  /** `guessedOutput` stands in for an output cap where neither the request nor the rule has a figure. */
  estimate(demand: Demand, guessedOutput: number): Estimate {
    const { strategy, multiplier, fallback, modelMultipliers, defaultMultiplier } = this.config
    const cap = totalOutputCap(demand)
    switch (strategy) {
      case 'fixed':
        return { input: 0, cachedInput: 0, output: 0, flat: roundUp(fallback! * multiplier) }
      case 'max_tokens':
        return outputOnly((cap ?? fallback ?? 0) * multiplier)
      case 'model_scaled': {
        const scale = modelMultipliers.get(demand.model?.toLowerCase() ?? '') ?? defaultMultiplier
        return outputOnly((cap ?? fallback ?? 0) * scale * multiplier)
      }
      case 'input_plus_max_tokens':
        return this.withOutput(demand, (cap ?? fallback ?? 0) * multiplier)
      case 'request_size':
      case 'adaptive': {
        if (!demand.hasOutput) return this.withOutput(demand, 0)
        const learned = this.history?.of(demand.model)?.output
        const bound = demand.isCapBinding ? cap : undefined
        // A cap that the provider may ignore must not hold less than having none.
        const unlearned = bound ?? Math.max(cap ?? 0, fallback ?? guessedOutput)
        const expected = learned === undefined ? unlearned : learned * demand.choices
        return this.withOutput(demand, Math.min(expected * multiplier, bound ?? MOST_OUTPUT_TOKENS))
      }
    }
  }

  /** The request's input, with a given output. */
  withOutput(demand: Demand, output: number): Estimate {
    const input = inputTokens(demand, this.config.bytesPerToken) * this.config.multiplier
    const cachedInput = input * (this.history?.of(demand.model)?.cachedShare ?? 0)
    return { input: input - cachedInput, cachedInput, output, flat: 0 }
  }

  /** Takes what the provider reported for a call. */
  learn(demand: Demand, usage: Usage): void {
    const { history } = this
    if (!history || !demand.hasOutput) return
    // A call cut short by a low cap says nothing of what the model would have produced.
    const isCutShort = usage.output + usage.reasoning >= (totalOutputCap(demand) ?? Infinity)
    if (isCutShort && demand.outputCap! < (history.of(demand.model)?.output ?? LOW_CAP)) return
    history.record(demand.model, usage, demand.choices)
  }
}

function outputOnly(output: number): Estimate {
  return { input: 0, cachedInput: 0, output, flat: 0 }
}
