import { NANOS_PER_DOLLAR } from '../config/budget.js'
import type { Ending, Ticket } from '../core/call.js'
import type { Reservation, Unit } from '../ledger/ledger.js'
import type { DecisionSpan } from '../telemetry/decision-span.js'
import type { RuleMetrics } from '../telemetry/rule-metrics.js'
import type { Usage } from '../usage/usage.js'
import { abandonSlots } from './abandoned-slots.js'
import { amountOf, chargeFor, countsOf, NO_USAGE, type Charge } from './charge.js'
import type { Claim } from './claim.js'
import { toStreamEntry, type Decision, type UsageRecord } from '../core/usage-record.js'

type Amounts = (unit: Unit) => number

/** Settles one admitted call: in the ledger, the metrics, the log, the span and the usage record. */
export class TokenTicket implements Ticket {
  /** The series under which this call holds tokens. */
  readonly holders: readonly RuleMetrics[]
  private readonly admittedAt: number
  private isSettled = false
  /** What was charged for want of a real count. A count that comes late is charged only beyond it. */
  private assumed: Charge | undefined
  private onSettled: (() => void) | undefined

  constructor(
    private readonly claim: Claim,
    private readonly reservation: Reservation,
    private readonly decision: Decision,
    private readonly span: DecisionSpan | undefined
  ) {
    const { allMetrics, filter } = claim.rule
    this.holders = decision === 'admitted' ? allMetrics : this.isWaived ? filter.levelMetrics : []
    this.admittedAt = filter.services.clock.now()
  }

  get leaseMs(): number {
    return this.claim.rule.config.leaseMs
  }

  private get isWaived(): boolean {
    return this.decision === 'soft_over_quota' || this.decision === 'shadow_denied'
  }

  freeSlots(): void {
    if (this.isSettled) return
    if (!(this.onSettled ??= abandonSlots(this.reservation.holds))) return
    this.claim.rule.filter.source.ledger.freeSlots(this.reservation)
  }

  settle(ending: Ending): void {
    const { claim } = this
    const charge = chargeFor(ending, claim, () => claim.rule.filter.services.clock.now() - this.admittedAt)
    if (this.isSettled) return this.topUp(charge)
    this.isSettled = true
    this.onSettled?.()
    this.assumed = charge.missing && charge

    const { rule, call, estimatedTokens } = claim
    const cost = amountOf(charge, 'tokens', claim)
    const amounts: Amounts = (unit) => (unit === 'tokens' ? cost : amountOf(charge, unit, claim))
    const counts = countsOf(charge, claim)
    const reported = charge.missing ? undefined : charge.usage

    for (const metrics of this.holders) {
      metrics.settled(estimatedTokens, cost)
      ;(ending.kind === 'orphaned' ? metrics.orphaned : metrics.completed).value += 1
    }
    rule.usageMetrics.used(counts, charge.missing)
    if (reported) rule.estimator.learn(claim.demand, reported)
    const record = ending.kind === 'turned_away' ? undefined : this.record(charge, counts, amounts)
    this.book(this.reservation, amounts, record)
    if (!this.isWaived)
      rule.log.reconciliation(call.log, this.decision === 'admitted' ? estimatedTokens : 0, cost)
    this.span?.end(reported && cost)
  }

  /** Charges usage that turned up after the settlement, such as a second try at another provider. */
  private topUp(charge: Charge): void {
    const { claim, assumed } = this
    if (!charge.usage) return
    this.assumed = undefined
    const amounts: Amounts = (unit) =>
      Math.max(0, amountOf(charge, unit, claim) - (assumed ? amountOf(assumed, unit, claim) : 0))
    const counts = beyond(countsOf(charge, claim), assumed ? countsOf(assumed, claim) : NO_USAGE)

    const { rule, holds } = claim
    for (const metrics of this.holders) metrics.settled(0, amounts('tokens'))
    rule.usageMetrics.used(counts, undefined)
    const owed = this.isWaived ? holds.filter(({ enforcement }) => enforcement === 'hard') : holds
    this.book(rule.filter.source.ledger.unheld(owed), amounts, this.record(charge, counts, amounts))
  }

  private book(reservation: Reservation, amounts: Amounts, record: UsageRecord | undefined): void {
    const { rule, call } = this.claim
    const { source, config, services } = rule.filter
    source.ledger.settle(
      reservation,
      reservation.holds.map(({ budget }) => amounts(budget.spec.unit)),
      record && config.records && toStreamEntry(record, config.records)
    )
    const { onUsage } = services
    if (!record || !onUsage) return
    // Within a promise, a throw and a rejection are caught alike.
    new Promise((resolve) => resolve(onUsage(record, call))).catch((err: unknown) => {
      call.log.error({ err }, 'onUsage failed; the call was settled all the same')
    })
  }

  private record(charge: Charge, counts: Usage, amounts: Amounts): UsageRecord | undefined {
    const { rule, call, tariff, estimatedTokens } = this.claim
    const { config, services, source } = rule.filter
    if (!config.records && !services.onUsage) return undefined
    return {
      time: services.clock.wallNow(),
      request_id: call.id,
      filter: source.filterId,
      rule: rule.config.name,
      model: call.model,
      ...counts,
      estimate: estimatedTokens,
      cost: amounts('tokens'),
      usd: tariff.price && amounts('usd') / NANOS_PER_DOLLAR,
      decision: this.decision,
      source: charge.missing ? 'approximated' : charge.usage ? 'reported' : 'none',
      subject: call.identity.subject,
      attributes: { ...call.identity.attributes }
    }
  }
}

function beyond(usage: Usage, counted: Usage): Usage {
  const extra = { ...usage }
  for (const type of Object.keys(extra) as (keyof Usage)[])
    extra[type] = Math.max(0, usage[type] - counted[type])
  return extra
}
