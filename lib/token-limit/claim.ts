import { andThen } from '../core/answer.js'
import type { Call } from '../core/call.js'
import type { Account, Admission, Answer, Hold } from '../ledger/ledger.js'
import { resolveAccount, type Problem } from './accounts.js'
import { estimateCost, outputRate, type Estimate, type Tariff } from './cost.js'
import { demandOf, inputTokens, totalOutputCap, type Demand } from './demand.js'
import type { Rule, RuleBudget } from './rule.js'

/** The output assumed for a request without a cap, unless that is over a tenth of a budget. */
const GUESSED_OUTPUT_TOKENS = 1024

/** Other replicas may take what is left between two tries. */
const MOST_CLAMP_TRIES = 3

/** What one request asks of its budgets. */
export class Claim {
  demand: Demand
  estimate!: Estimate
  /** The estimate in weighted tokens, for metrics and logs. */
  estimatedTokens = 0
  holds: readonly Hold[] = []
  /** The output cap that clamping chose, and how to write it into the request. */
  clamped: { readonly cap: number; readonly write: () => void } | undefined
  private readonly asked: Demand
  private isClampable = false

  private constructor(
    readonly rule: Rule,
    readonly call: Call,
    readonly budgets: readonly RuleBudget[],
    readonly accounts: readonly Account[],
    readonly tariff: Tariff
  ) {
    this.demand = this.asked = demandOf(call)
    this.askInFull()
  }

  static of(rule: Rule, call: Call, budgets: readonly RuleBudget[]): Claim | Problem {
    const accounts = new Array<Account>(budgets.length)
    let problem: Problem | undefined
    for (let index = 0; index < budgets.length; index++) {
      const account = resolveAccount(budgets[index]!, call)
      if (!('status' in account)) accounts[index] = account
      else if (!problem || (account.status === 401 && problem.status !== 401)) problem = account
    }
    if (problem) return problem

    const { prices } = rule.filter
    const models = prices ? [call.namedModel, ...(call.body?.facts?.toolModels ?? [])] : []
    const price = prices?.dearest(models, call.endpoint.api)
    const unpriced = price ? undefined : budgets.find(({ config }) => config.unit === 'usd')
    if (unpriced)
      return unpricedProblem(
        models.find((model) => !prices!.find(model, call.endpoint.api)),
        unpriced
      )
    return new Claim(rule, call, budgets, accounts, { weights: rule.config.weights, price })
  }

  /** Asks the ledger for the holds. */
  apply(): Answer<Admission> {
    if (!this.isClampable) return this.rule.filter.source.ledger.reserve(this.holds)
    // An earlier try may have lowered the cap further than is needed now.
    if (this.clamped) this.askInFull()
    return this.reserveClamping(MOST_CLAMP_TRIES)
  }

  /** Whether the hold at this position could ever be granted. */
  mayFit(holdIndex: number, capacity: number): boolean {
    return this.isClampable || this.holds[holdIndex]!.amount <= capacity
  }

  /** For all choices together, the output that the provider will not go above. */
  get mostOutput(): number | undefined {
    const demand = this.isShadow ? this.asked : this.demand
    if (!demand.hasOutput) return 0
    return demand.isCapBinding ? totalOutputCap(demand) : undefined
  }

  /** The rule promises that output cannot overshoot, and nothing bounds this call's. */
  get escapesClamp(): boolean {
    const { rule, call } = this
    const hasCapField = call.endpoint.api !== 'other' && call.endpoint.api !== 'bedrock_invoke'
    return !!rule.config.clamp && !this.isShadow && hasCapField && this.mostOutput === undefined
  }

  private get isShadow(): boolean {
    return this.rule.config.enforcement === 'shadow'
  }

  private askInFull(): void {
    const { clamp } = this.rule.config
    const { asked } = this
    this.clamped = undefined
    // Only a cap that is really in the request bounds its output, so one without gets one.
    this.isClampable =
      !!clamp && asked.hasOutput && this.holdOutput(asked.outputCap ?? this.defaultCap(clamp.default))
    if (!this.isClampable) this.setEstimate(this.unclamped())
  }

  private unclamped(): Estimate {
    return this.rule.estimator.estimate(this.asked, this.guessOutput())
  }

  private setEstimate(estimate: Estimate): void {
    const { tariff, budgets } = this
    this.estimate = estimate
    this.estimatedTokens = estimateCost('tokens', tariff, estimate)
    this.holds = this.accounts.map(({ budget, key, capacity }, index) => {
      const { unit } = budget.spec
      const { enforcement } = budgets[index]!
      let amount = unit === 'tokens' ? this.estimatedTokens : estimateCost(unit, tariff, estimate)
      // A shadow rule's clamp is never written, so the hard budgets hold what was asked for.
      if (this.clamped && this.isShadow && enforcement === 'hard')
        amount = estimateCost(unit, tariff, this.unclamped())
      return { budget, key, capacity, amount, enforcement }
    })
  }

  private guessOutput(): number {
    let tokens = GUESSED_OUTPUT_TOKENS * this.demand.choices
    if (this.asked.isCapBinding) return tokens
    for (const { budget, capacity } of this.accounts) {
      const rate = outputRate(budget.spec.unit, this.tariff, inputTokens(this.demand))
      tokens = Math.min(tokens, Math.floor(capacity / 10 / rate))
    }
    return tokens
  }

  /** A thinking budget is spent from the cap, so the default comes on top of it. */
  private defaultCap(tokens: number): number {
    const lowest = this.call.body?.facts?.lowestCap ?? 1
    return lowest > tokens ? lowest + tokens : tokens
  }

  /** Sets the holds to cover the whole of `cap`. False when the request cannot be given that cap. */
  private holdOutput(cap: number): boolean {
    if (cap !== this.asked.outputCap || !this.asked.isCapBinding) {
      const write = this.call.body?.prepareOutputCap(cap)
      if (!write) return false
      this.clamped = { cap, write }
    }
    this.demand = { ...this.asked, outputCap: cap, isCapBinding: true }
    this.setEstimate(this.rule.estimator.withOutput(this.demand, totalOutputCap(this.demand)!))
    return true
  }

  private reserveClamping(triesLeft: number): Answer<Admission> {
    const { ledger } = this.rule.filter.source
    return andThen(ledger.reserve(this.holds), (admission) => {
      if (admission.refusal?.reason !== 'budget_exhausted' || triesLeft === 0) return admission
      // Below the lowest cap, ask for that one: its denial says when the request will really fit.
      const lowest = Math.max(this.rule.config.clamp!.min, this.call.body!.facts!.lowestCap)
      const cap = Math.max(lowest, this.affordableCap(admission))
      if (cap >= this.demand.outputCap! || !this.holdOutput(cap)) return admission
      if (admission.admitted)
        ledger.settle(
          admission,
          admission.holds.map(() => 0)
        )
      return this.reserveClamping(triesLeft - 1)
    })
  }

  /** The largest cap for one choice that every budget has room for. */
  private affordableCap({ admitted, standings }: Admission): number {
    const { tariff, estimate } = this
    let output = Infinity
    this.holds.forEach(({ budget: { spec }, enforcement }, index) => {
      const rate = outputRate(spec.unit, tariff, estimate.input + estimate.cachedInput)
      if (rate === 0 || (admitted && enforcement === 'hard')) return
      const room =
        Math.floor(standings[index]!.remaining) - estimateCost(spec.unit, tariff, { ...estimate, output: 0 })
      output = Math.min(output, room / rate)
    })
    return Math.floor(output / this.demand.choices)
  }
}

function unpricedProblem(model: string | undefined, budget: RuleBudget): Problem {
  const start = `The budget "${budget.config.name}" counts US dollars`
  if (model === undefined) {
    return {
      status: 400,
      message: `${start}, so the request must name a model.`,
      outcome: 'missing_model',
      budget
    }
  }
  const message = `${start}, and the model "${model.slice(0, 200)}" has no price. The gateway's operator can add one under "prices".`
  return { status: 403, message, outcome: 'unpriced_model', budget }
}
