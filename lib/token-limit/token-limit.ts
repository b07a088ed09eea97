import type { BudgetConfig } from '../config/budget.js'
import { levelRuleName } from '../config/hierarchy.js'
import type { TokenLimitConfig } from '../config/token-limit.js'
import { headerNames } from '../config/upstream-headers.js'
import { andThen } from '../core/answer.js'
import type { BudgetSource, Services } from '../core/services.js'
import type { Call, CallFacts, Filter, Presenter, Rejection } from '../core/call.js'
import type { Answer, BudgetEvents } from '../ledger/ledger.js'
import { AccountingLog } from '../telemetry/accounting-log.js'
import { RuleMetrics, StoreMetrics } from '../telemetry/rule-metrics.js'
import { RuleAdmission } from './admission.js'
import { PriceList } from './price-list.js'
import { RuleTable, type Undecided } from './rule-table.js'
import { budgetEvents, openBudget, Rule, type FilterParts, type RuleBudget } from './rule.js'
import { isFree } from './unmetered.js'

const UNMATCHED: Readonly<Record<Undecided | 'none', Rejection>> = {
  none: { status: 403, message: 'No token budget covers this request.' },
  expression_failed: {
    status: 403,
    message:
      'No token budget covers this request: the CEL expression of a rule could not be evaluated for it.'
  },
  model_missing: {
    status: 400,
    message: 'The token budget depends on the model, and this request names none.'
  },
  model_unreadable: {
    status: 400,
    message:
      'The token budget depends on the model, but the body is not a valid JSON object with one "model".'
  }
}

/** The `token_rate_limit` filter. It chooses the rule; `RuleAdmission` does the rest. */
export class TokenLimit implements Filter {
  readonly stage = 'token'
  readonly rules: readonly Rule[]
  /** Whether a key, capacity or match reads the subject, and whether one reads an attribute. */
  readonly reads: { readonly subject: boolean; readonly attributes: boolean }
  private readonly parts: FilterParts
  private readonly table: RuleTable<Rule>
  private readonly matchesOnModel: boolean
  private readonly readsIdentity: boolean
  private readonly alwaysNeedsSubject: boolean

  constructor(
    readonly config: TokenLimitConfig,
    readonly source: BudgetSource,
    private readonly services: Services,
    presenter: Presenter | undefined
  ) {
    const levels = config.hierarchy.map((level) => this.openLevel(level))
    this.parts = {
      config,
      source,
      services,
      presenter,
      prices: config.prices && new PriceList(config.prices, services.clock),
      sharedBudgets: [...config.budgets.map((budget) => this.openShared(budget)), ...levels],
      levelMetrics: levels.map(({ levelMetrics }) => levelMetrics!),
      upstreamHeaders: [
        ...new Set(config.rules.flatMap(({ tiers, overQuota }) => headerNames(tiers, overQuota)))
      ]
    }
    this.rules = config.rules.map((rule) => new Rule(rule, this.parts))
    this.table = new RuleTable(this.rules)

    const matches = config.rules.map(({ match }) => match)
    const budgets = this.rules.flatMap((rule) => rule.budgets.map((budget) => budget.config))
    const keysOn = (kind: string): boolean =>
      budgets.some(({ key }) => key.some((part) => part.kind === kind))
    this.matchesOnModel = matches.some(({ models, expression }) => models ?? expression?.readsModel)
    this.alwaysNeedsSubject = this.rules.every(({ needsSubject }) => needsSubject)
    this.reads = {
      subject: keysOn('subject'),
      attributes:
        keysOn('attribute') ||
        budgets.some(({ capacity }) => typeof capacity !== 'number') ||
        matches.some(({ attributes }) => attributes.length > 0)
    }
    this.readsIdentity =
      this.reads.subject ||
      this.reads.attributes ||
      matches.some(({ expression }) => expression?.readsIdentity)
  }

  admit(call: Call): Answer<Rejection | undefined> {
    if (isFree(call)) return this.pass(call)
    return andThen(call.identify(), () => {
      if (call.precedesAuthentication && this.readsIdentity && isAnonymous(call)) return refuseTooEarly(call)
      if (!this.matchesOnModel) return this.applyRule(call)
      // Whichever rule it met would answer 401, so a stranger's body is not worth buffering.
      if (this.alwaysNeedsSubject && call.identity.subject === undefined && call.method === 'POST') {
        return new RuleAdmission(this.rules[0]!, call).run()
      }
      return andThen(call.readModel(this.config.bodyLimits), () => this.applyRule(call))
    })
  }

  findRule(call: CallFacts): Rule | Undecided | undefined {
    return this.table.find(call)
  }

  retire(): void {
    for (const metrics of [...this.rules.map((rule) => rule.metrics), ...this.parts.levelMetrics]) {
      metrics.removeGauges()
    }
  }

  private applyRule(call: Call): Answer<Rejection | undefined> {
    const found = this.findRule(call)
    if (typeof found === 'object') return new RuleAdmission(found, call).run()
    if (found === undefined && !this.config.rejectsUnmatched) return this.pass(call)
    return call.body?.refusal ?? UNMATCHED[found ?? 'none']
  }

  private pass(call: Call): undefined {
    call.dropClientHeaders(this.parts.upstreamHeaders)
    return undefined
  }

  private openShared(config: BudgetConfig): RuleBudget {
    const metrics = new StoreMetrics(
      this.services.metrics,
      `budget:${config.name}`,
      this.source.ledger.backend
    )
    const budget = openBudget('', config, this, this.eventsOf(config, metrics))
    return { config, budget, scope: 'filter', enforcement: 'hard', levelMetrics: undefined }
  }

  private eventsOf({ algorithm }: BudgetConfig, metrics: StoreMetrics): BudgetEvents {
    const labels = { rule: metrics.rule, algorithm: algorithm.kind, backend: metrics.backend }
    return budgetEvents(metrics, new AccountingLog(labels, this.config.logLevel), this.services)
  }

  private openLevel(config: BudgetConfig): RuleBudget {
    const rule = levelRuleName(config.name)
    const levelMetrics = new RuleMetrics(this.services.metrics, rule, this.source.ledger.backend)
    const budget = openBudget(rule, config, this, this.eventsOf(config, levelMetrics))
    levelMetrics.exportGauges([{ name: config.name, budget }], this.source)
    return { config, budget, scope: 'level', enforcement: 'hard', levelMetrics }
  }
}

function isAnonymous({ identity }: Call): boolean {
  return identity.subject === undefined && Object.keys(identity.attributes).length === 0
}

function refuseTooEarly(call: Call): Rejection {
  call.log.error(
    {},
    'no identity: this route was declared before fastify-praxis-rate-limit loaded, so its limits run before its own preHandler; await app.register(praxisRateLimit) before declaring it'
  )
  return { status: 401, message: 'The token budget needs an authenticated caller, which this request lacks.' }
}
