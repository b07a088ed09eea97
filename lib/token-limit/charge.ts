/** What each way of ending costs. */
import type { Ending } from '../core/call.js'
import type { Unit } from '../ledger/ledger.js'
import type { MissingReason } from '../telemetry/rule-metrics.js'
import { observedUsage } from '../usage/observed.js'
import type { Usage } from '../usage/usage.js'
import type { Claim } from './claim.js'
import { estimateCost, usageCost } from './cost.js'
import { inputTokens } from './demand.js'
import { unmeteredKind } from './unmetered.js'

export interface Charge {
  /** Undefined when nothing was seen. */
  readonly usage: Usage | undefined
  readonly atLeastEstimate: boolean
  /** Why the provider's final count is not what is charged. */
  readonly missing: MissingReason | undefined
}

const NOTHING: Charge = { usage: undefined, atLeastEstimate: false, missing: undefined }

export const NO_USAGE: Usage = { input: 0, cached_input: 0, cache_write: 0, output: 0, reasoning: 0 }

export function chargeFor(ending: Ending, claim: Claim, elapsedMs: () => number): Charge {
  switch (ending.kind) {
    case 'turned_away':
    case 'never_reached':
      return NOTHING
    case 'unanswered':
    case 'orphaned':
      return {
        usage: { ...NO_USAGE, input: inputTokens(claim.demand) },
        atLeastEstimate: true,
        missing: 'no_answer'
      }
    case 'reported':
      return { usage: ending.usage, atLeastEstimate: false, missing: undefined }
    case 'answered': {
      const { reading, succeeded, interrupted } = ending
      const { call, demand, rule } = claim
      if (!succeeded && !reading.usage) return NOTHING
      const isUnmetered = unmeteredKind(call) !== undefined
      // A client can give an ordinary stream the marks of such a call.
      if (
        isUnmetered &&
        !reading.usage?.output &&
        !interrupted &&
        (reading.final || reading.generatedTokens === 0)
      ) {
        return { usage: reading.usage, atLeastEstimate: true, missing: 'unmetered' }
      }
      if (reading.usage && reading.final)
        return { usage: reading.usage, atLeastEstimate: false, missing: undefined }

      const usage = observedUsage(reading, {
        inputTokens: inputTokens(demand),
        outputCap: claim.mostOutput,
        elapsedMs: elapsedMs(),
        hidesUsage: call.hidesUsage
      })
      const stoppedEarly = interrupted || reading.usage !== undefined
      const inputIsUnknown =
        call.body?.facts?.usesStoredContext === true || (demand.textBytes === undefined && !reading.usage)
      return {
        usage,
        atLeastEstimate:
          !stoppedEarly || inputIsUnknown || isUnmetered || rule.filter.config.missingUsageCostsEstimate,
        missing: stoppedEarly ? 'interrupted' : 'not_reported'
      }
    }
  }
}

export function amountOf(
  { usage, atLeastEstimate }: Charge,
  unit: Unit,
  { tariff, estimate }: Claim
): number {
  const used = usage ? usageCost(unit, tariff, usage) : 0
  return atLeastEstimate ? Math.max(used, estimateCost(unit, tariff, estimate)) : used
}

/** The counts behind a charge: the estimate's, where that is what was charged. */
export function countsOf(
  { usage, atLeastEstimate }: Charge,
  { tariff, estimate, estimatedTokens }: Claim
): Usage {
  if (!atLeastEstimate || (usage && usageCost('tokens', tariff, usage) >= estimatedTokens))
    return usage ?? NO_USAGE
  return {
    ...NO_USAGE,
    input: Math.round(estimate.input),
    cached_input: Math.round(estimate.cachedInput),
    output: Math.round(estimate.output + estimate.flat)
  }
}
