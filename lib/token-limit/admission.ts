import { reportsUsageOnRequest } from '../api/body-edits.js'
import { andThen } from '../core/answer.js'
import type { Call, Rejection } from '../core/call.js'
import { asLedgerError, mayFailOpen } from '../core/store-failure.js'
import type { Admission, Answer, Denial, Grant, Reservation } from '../ledger/ledger.js'
import { DecisionSpan } from '../telemetry/decision-span.js'
import type { Problem } from './accounts.js'
import { Claim } from './claim.js'
import { TokenTicket } from './ticket.js'
import { mayRunInBackground, unmeteredKind, unmeteredProblem } from './unmetered.js'
import { setOverQuotaHeaders, setTierHeaders } from './upstream-headers.js'
import type { Rule } from './rule.js'
import type { Decision } from '../core/usage-record.js'

type Verdict = Rejection | undefined

const UNCAPPED: Problem = {
  status: 400,
  message: 'This request cannot be given an output cap, so it must be valid JSON with a cap of its own.',
  outcome: 'unreadable_body'
}

/** Takes one request from its rule to a rejection or a ticket. */
export class RuleAdmission {
  private readonly span: DecisionSpan | undefined
  /** What a shadow rule would have refused the request for, before asking the ledger. */
  private shadowOutcome: string | undefined

  constructor(
    private readonly rule: Rule,
    private readonly call: Call
  ) {
    this.span = call.inTraceContext(() => DecisionSpan.start(rule.config.name, rule.algorithm))
  }

  run(): Answer<Verdict> {
    const { rule, call } = this
    // A caller who will get a 401 does not get to fill our memory first.
    if (!this.needsBody() || (rule.needsSubject && call.identity.subject === undefined)) return this.claim()
    const { bodyLimits } = rule.filter.config
    return andThen(rule.needsModel ? call.readModel(bodyLimits) : call.readBody(bodyLimits), () =>
      this.claim()
    )
  }

  private needsBody(): boolean {
    const { rule, call } = this
    const mayAskForUsage = rule.filter.config.includeUsage && reportsUsageOnRequest(call.endpoint.api)
    return rule.needsBody || mayAskForUsage || mayRunInBackground(call)
  }

  private claim(): Answer<Verdict> {
    const { rule, call } = this
    const problem = this.requestProblem()
    if (problem && !rule.onlyObserves) return this.refuse(problem)

    let claim = problem ?? Claim.of(rule, call, rule.budgets)
    if (!(claim instanceof Claim) && rule.config.enforcement === 'shadow') {
      this.shadowOutcome = claim.outcome
      claim = Claim.of(rule, call, rule.filter.sharedBudgets)
    }
    if (!(claim instanceof Claim)) return this.refuse(claim)
    return claim.escapesClamp ? this.refuse(UNCAPPED) : this.reserve(claim)
  }

  private requestProblem(): Problem | undefined {
    const refusal = this.call.body?.refusal
    if (refusal) return { ...refusal, outcome: 'unreadable_body' }
    const kind = unmeteredKind(this.call)
    return kind && !this.rule.filter.config.allowUnmetered.includes(kind) ? unmeteredProblem(kind) : undefined
  }

  private reserve(claim: Claim): Answer<Verdict> {
    const answer = this.rule.waitingRoom ? this.rule.waitingRoom.admit(claim) : claim.apply()
    if (!(answer instanceof Promise)) return this.decide(claim, answer)
    return answer.then(
      (admission) => this.decide(claim, admission),
      (error) => this.fail(claim, error)
    )
  }

  private refuse(problem: Problem): Verdict {
    const { rule, call } = this
    const level = problem.budget?.levelMetrics && problem.budget
    if (problem.status === 401) (level?.levelMetrics ?? rule.metrics).unauthenticated.value += 1
    rule.log.admission(call.log, 'denied', problem.outcome, undefined, level?.config.name)
    this.span?.decided(problem.status === 401 ? 'unauthenticated' : 'denied', undefined)
    this.span?.end()
    return { ...problem, message: `Rule "${rule.config.name}": ${problem.message}` }
  }

  private decide(claim: Claim, admission: Admission | undefined): Verdict {
    if (admission) observeStandings(claim, admission)
    if (admission?.admitted) return this.grant(claim, admission)
    const rejection = admission && this.deny(claim, admission)
    this.span?.decided('denied', claim.estimatedTokens)
    this.span?.end()
    return rejection
  }

  private deny(claim: Claim, denial: Denial): Rejection {
    const { rule, call } = this
    const { levelMetrics, config } = claim.budgets[denial.refusal.holdIndex]!
    ;(levelMetrics ?? rule.metrics).denied.value += 1
    rule.log.admission(
      call.log,
      'denied',
      denial.refusal.reason,
      claim.estimatedTokens,
      levelMetrics && config.name
    )
    return rule.presenter.reject(call, claim.holds, denial)
  }

  private grant(claim: Claim, grant: Grant & Reservation): undefined {
    const { rule, call } = this
    const waivedFor = this.shadowOutcome ?? grant.refusal?.reason
    const isShadow = rule.config.enforcement === 'shadow'
    const decision = waivedFor === undefined ? 'admitted' : isShadow ? 'shadow_denied' : 'soft_over_quota'
    const ticket = this.forward(claim, grant, decision)

    if (waivedFor !== undefined) rule.waivers!.value += 1
    for (const metrics of ticket.holders) {
      metrics.admitted.value += 1
      metrics.reserved.value += claim.estimatedTokens
    }
    rule.log.admission(call.log, decision, waivedFor ?? 'reserved', claim.estimatedTokens)
    rule.presenter.allow(call, claim.holds, grant)
    if (decision === 'admitted') setTierHeaders(rule, call, grant)
    else if (decision === 'soft_over_quota') setOverQuotaHeaders(rule, call, claim.holds, grant)
    return undefined
  }

  private fail(claim: Claim, thrown: unknown): Verdict {
    const { rule, call } = this
    const { source } = rule.filter
    const error = asLedgerError(thrown)
    if (rule.onlyObserves || mayFailOpen(source.failsOpen, error)) {
      const outcome = rule.metrics.failedOpen(error)
      rule.log.failedOpen(call.log, outcome, error.fault, claim.estimatedTokens)
      this.forward(claim, source.ledger.unheld(claim.holds), outcome)
      return undefined
    }
    rule.metrics.storeFailed(error.fault)
    rule.log.failure(call.log, 'reserve', error.fault)
    this.span?.decided('error', claim.estimatedTokens)
    this.span?.end()
    return rule.presenter.storeFailure(call)
  }

  private forward(claim: Claim, reservation: Reservation, decision: Decision): TokenTicket {
    const { rule, call } = this
    const ticket = new TokenTicket(claim, reservation, decision, this.span)
    call.attach(ticket)
    this.span?.decided(decision, claim.estimatedTokens)
    call.dropClientHeaders(rule.filter.upstreamHeaders)
    if (rule.filter.config.includeUsage) call.askForUsage()
    if (claim.clamped && rule.config.enforcement !== 'shadow') {
      const { cap, write } = claim.clamped
      write()
      call.report('clamp', cap, { 'x-ratelimit-clamped-max-tokens': String(cap) })
    }
    return ticket
  }
}

function observeStandings({ rule, budgets }: Claim, { standings }: Admission): void {
  // A shadow rule may have left its own budgets out, and they come first.
  const skipped = rule.budgets.length - budgets.length
  for (let index = 0; index < budgets.length; index++) {
    const { levelMetrics } = budgets[index]!
    if (levelMetrics) levelMetrics.observe(0, standings[index]!)
    else rule.metrics.observe(skipped + index, standings[index]!)
  }
}
