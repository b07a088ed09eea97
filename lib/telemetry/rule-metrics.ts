import { ledgerScale } from '../config/budget.js'
import type { Budget, Ledger, LedgerError, LedgerFault, Standing } from '../ledger/ledger.js'
import type { Usage } from '../usage/usage.js'
import type { Metrics, Tally } from './metrics.js'

/** What goes wrong with the store, for one value of the `rule` label. */
export class StoreMetrics {
  constructor(
    protected readonly metrics: Metrics,
    readonly rule: string,
    readonly backend: Ledger['backend']
  ) {}

  storeFailed(fault: LedgerFault): void {
    this.metrics.counter('backend_errors', this.rule, this.backend, fault).value += 1
  }

  failedOpen(error: LedgerError): 'unconfirmed' | 'bypassed' {
    const outcome = error.unconfirmed ? 'unconfirmed' : 'bypassed'
    this.metrics.counter('fail_open', this.rule, this.backend, outcome).value += 1
    return outcome
  }
}

/** The series of one rule or hierarchy level. They exist from the start, so that `rate()` sees the first event. */
export class RuleMetrics extends StoreMetrics {
  readonly admitted = this.metrics.counter('requests', this.rule, 'admitted')
  readonly denied = this.metrics.counter('requests', this.rule, 'denied')
  readonly unauthenticated = this.metrics.counter('unauthenticated', this.rule)
  readonly reserved = this.metrics.counter('reserved', this.rule)
  readonly orphaned = this.metrics.counter('reservations', this.rule, 'orphaned')
  readonly completed = this.metrics.counter('reservations', this.rule, 'reconciled')
  private readonly reconciled = this.metrics.counter('reconciled', this.rule)
  private readonly refunded = this.metrics.counter('refunded', this.rule)
  private readonly overage = this.metrics.counter('overage', this.rule)
  private readonly gaugeRemovers: (() => void)[] = []
  private readonly remaining: (number | undefined)[] = []

  settled(estimate: number, cost: number): void {
    this.reconciled.value += cost
    if (cost < estimate) this.refunded.value += estimate - cost
    else this.overage.value += cost - estimate
  }

  /** Notes where the budget at `position` in `exportGauges` stands after a decision. */
  observe(position: number, standing: Standing): void {
    this.remaining[position] = standing.remaining
  }

  /** `budget_remaining` follows the first budget. */
  exportGauges(
    budgets: readonly { name: string; budget: Budget }[],
    source: { openReservations(budget: Budget): number }
  ): void {
    const first = budgets[0]
    if (!first) return
    const { metrics, rule } = this
    const left = (position: number) => (): number | undefined => {
      const remaining = this.remaining[position]
      const scale = ledgerScale(budgets[position]!.budget.spec.unit)
      return remaining === undefined ? undefined : Math.max(0, Math.floor(remaining)) / scale
    }

    this.gaugeRemovers.push(
      metrics.gauge('remaining', [rule, first.budget.spec.algorithm.kind], left(0)),
      metrics.gauge('reservations', [rule], () => source.openReservations(first.budget)),
      metrics.gauge('keys', [rule], () => Math.max(...budgets.map(({ budget }) => budget.activeKeys)))
    )
    if (budgets.length === 1) return
    budgets.forEach(({ name, budget }, position) => {
      this.gaugeRemovers.push(
        metrics.gauge('remaining_by_budget', [rule, name, budget.spec.unit], left(position))
      )
    })
  }

  removeGauges(): void {
    for (const remove of this.gaugeRemovers) remove()
  }
}

const MISSING_REASONS = ['not_reported', 'interrupted', 'no_answer', 'unmetered'] as const

export type MissingReason = (typeof MISSING_REASONS)[number]

/** What the calls of one rule used, whatever they were charged. */
export class UsageMetrics {
  private readonly tokens: Record<keyof Usage, Tally>

  constructor(
    private readonly metrics: Metrics,
    private readonly rule: string
  ) {
    for (const reason of MISSING_REASONS) metrics.counter('usage_missing', rule, reason)
    const tally = (type: keyof Usage): Tally => metrics.counter('usage_tokens', rule, type)
    this.tokens = {
      input: tally('input'),
      cached_input: tally('cached_input'),
      cache_write: tally('cache_write'),
      output: tally('output'),
      reasoning: tally('reasoning')
    }
  }

  used(usage: Usage, missingReason: MissingReason | undefined): void {
    const { tokens } = this
    tokens.input.value += usage.input
    tokens.cached_input.value += usage.cached_input
    tokens.cache_write.value += usage.cache_write
    tokens.output.value += usage.output
    tokens.reasoning.value += usage.reasoning
    if (missingReason) this.metrics.counter('usage_missing', this.rule, missingReason).value += 1
  }
}
