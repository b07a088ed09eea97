import type { BudgetSource } from '../core/services.js'
import type { Call, Filter, Presenter, Rejection } from '../core/call.js'
import { asLedgerError, mayFailOpen } from '../core/store-failure.js'
import type { Answer, Budget, Denial, Grant, Hold } from '../ledger/ledger.js'
import type { Metrics, Tally } from '../telemetry/metrics.js'
import { StoreMetrics } from '../telemetry/rule-metrics.js'

export interface RequestLimitOptions {
  readonly source: BudgetSource
  readonly metrics: Metrics
  readonly limits: readonly { readonly budget: Budget; readonly capacity: number }[]
  /** At most 256 characters. A caller without a key is over the limit. */
  readonly keyOf: (call: Call) => string | undefined
  readonly shadow: boolean
  readonly presenter: Presenter
}

/** Charges each request one unit in every one of its limits, or refuses it. */
export class RequestLimit implements Filter {
  readonly stage = 'request'
  private readonly limited: Tally
  private readonly storeMetrics: StoreMetrics

  constructor(private readonly options: RequestLimitOptions) {
    const { metrics, source, shadow } = options
    this.limited = metrics.counter('limited', String(shadow))
    this.storeMetrics = new StoreMetrics(metrics, source.filterId, source.ledger.backend)
  }

  admit(call: Call): Answer<Rejection | undefined> {
    const { limits, keyOf, source } = this.options
    const key = keyOf(call)
    const holds = limits.map(({ budget, capacity }): Hold => ({
      budget,
      key: key ?? '',
      capacity,
      amount: 1,
      enforcement: 'hard'
    }))
    if (key === undefined) return this.decide(call, holds, unknownCaller(holds))
    const answer = source.ledger.charge(holds)
    if (!(answer instanceof Promise)) return this.decide(call, holds, answer)
    return answer.then(
      (decision) => this.decide(call, holds, decision),
      (error) => this.fail(call, error)
    )
  }

  private decide(call: Call, holds: Hold[], decision: Grant | Denial): Rejection | undefined {
    const { presenter, shadow, source } = this.options
    if (!decision.admitted) {
      this.limited.value += 1
      if (!shadow) return presenter.reject(call, holds, decision)
      const fields = {
        target: 'praxis::rate_limit',
        filter: source.filterId,
        shadow,
        outcome: decision.refusal.reason
      }
      call.log.info(fields, 'rate limit exceeded; allowed in shadow mode')
    }
    presenter.allow(call, holds, decision)
    return undefined
  }

  private fail(call: Call, thrown: unknown): Rejection | undefined {
    const { presenter, shadow, source } = this.options
    const error = asLedgerError(thrown)
    if (shadow || mayFailOpen(source.failsOpen, error)) {
      this.storeMetrics.failedOpen(error)
      return undefined
    }
    this.storeMetrics.storeFailed(error.fault)
    return presenter.storeFailure(call)
  }
}

function unknownCaller(holds: readonly Hold[]): Denial {
  return {
    admitted: false,
    standings: holds.map(({ capacity }) => ({ capacity, remaining: 0, resetMs: 0 })),
    refusal: { holdIndex: 0, reason: 'key_capacity', waitMs: 1000, onlyHolds: false }
  }
}
