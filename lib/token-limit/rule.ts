import type { BudgetConfig } from '../config/budget.js'
import type { RuleConfig } from '../config/rule.js'
import type { TokenLimitConfig } from '../config/token-limit.js'
import type { BudgetSource, Services } from '../core/services.js'
import type { Presenter } from '../core/call.js'
import type { Budget, BudgetEvents, Enforcement } from '../ledger/ledger.js'
import { AccountingLog } from '../telemetry/accounting-log.js'
import type { Tally } from '../telemetry/metrics.js'
import { RuleMetrics, UsageMetrics, type StoreMetrics } from '../telemetry/rule-metrics.js'
import { requiredSubject } from './accounts.js'
import { Estimator } from './estimator.js'
import { budgetPresenter } from './presenter.js'
import type { PriceList } from './price-list.js'
import { WaitingRoom } from './waiting-room.js'

/** A budget as a rule draws on it. */
export interface RuleBudget {
  readonly config: BudgetConfig
  readonly budget: Budget
  readonly scope: 'level' | 'filter' | 'rule'
  readonly enforcement: Enforcement
  /** A hierarchy level has its own series; other budgets count under the rule. */
  readonly levelMetrics: RuleMetrics | undefined
}

/** What the rules of one filter share. */
export interface FilterParts {
  readonly config: TokenLimitConfig
  readonly source: BudgetSource
  readonly services: Services
  readonly prices: PriceList | undefined
  /** The filter's own budgets, then the hierarchy. */
  readonly sharedBudgets: readonly RuleBudget[]
  readonly levelMetrics: readonly RuleMetrics[]
  /** Every header that a tier or soft quota of this filter may set. */
  readonly upstreamHeaders: readonly string[]
  readonly presenter: Presenter | undefined
}

/** One rule, with all that a request needs looked up in advance. */
export class Rule {
  /** The rule's own budgets, then the filter's, then the hierarchy. */
  readonly budgets: readonly RuleBudget[]
  readonly algorithm: string
  readonly estimator: Estimator
  readonly needsBody: boolean
  /** A key or a price depends on the model. */
  readonly needsModel: boolean
  /** A request without a subject is sure to be refused. */
  readonly needsSubject: boolean
  /** A shadow rule that draws on no other budget refuses nothing at all. */
  readonly onlyObserves: boolean
  readonly waitingRoom: WaitingRoom | undefined
  readonly presenter: Presenter
  readonly metrics: RuleMetrics
  /** The rule's series and those of the levels. */
  readonly allMetrics: readonly RuleMetrics[]
  readonly usageMetrics: UsageMetrics
  /** Counts the requests that a soft or shadow rule let through over budget. */
  readonly waivers: Tally | undefined
  readonly tierActivations: readonly Tally[]
  readonly log: AccountingLog

  constructor(
    readonly config: RuleConfig,
    readonly filter: FilterParts
  ) {
    const { name, enforcement } = config
    const { source, services, sharedBudgets } = filter
    const { metrics } = services
    const { backend } = source.ledger
    const allConfigs = [...config.budgets, ...sharedBudgets.map((shared) => shared.config)]

    this.algorithm = allConfigs[0]!.algorithm.kind
    this.metrics = new RuleMetrics(metrics, name, backend)
    this.allMetrics = [this.metrics, ...filter.levelMetrics]
    this.usageMetrics = new UsageMetrics(metrics, name)
    this.log = new AccountingLog({ rule: name, algorithm: this.algorithm, backend }, filter.config.logLevel)
    this.tierActivations = config.tiers.map(({ label }) => metrics.counter('tier_activations', name, label))
    if (enforcement === 'soft') this.waivers = metrics.counter('requests', name, 'soft_over_quota')
    if (enforcement === 'shadow') this.waivers = metrics.counter('shadow_denials', name)

    const ownBudgets = config.budgets.map((budgetConfig, index): RuleBudget => {
      // All of a rule's holds settle together, so its first budget speaks for them.
      const events = index === 0 ? budgetEvents(this.metrics, this.log, services) : undefined
      const budget = openBudget(name, budgetConfig, filter, events)
      return { config: budgetConfig, budget, scope: 'rule', enforcement, levelMetrics: undefined }
    })
    this.budgets = [...ownBudgets, ...sharedBudgets]
    this.metrics.exportGauges(
      this.budgets.flatMap(({ scope, config, budget }) =>
        scope === 'level' ? [] : { name: config.name, budget }
      ),
      source
    )

    this.estimator = new Estimator(config.estimation)
    const needsPrice = allConfigs.some(({ unit }) => unit === 'usd')
    const recordsModel = (filter.config.records ?? services.onUsage) !== undefined
    const keysOnModel = allConfigs.some(({ key }) => key.some(({ kind }) => kind === 'model'))
    this.needsModel = needsPrice || keysOnModel
    this.needsBody = this.estimator.needsBody || this.needsModel || recordsModel || !!config.clamp
    this.needsSubject = this.budgets.some(
      ({ enforcement, config }) => enforcement !== 'shadow' && requiredSubject(config.key)
    )
    this.onlyObserves = enforcement === 'shadow' && sharedBudgets.length === 0
    if (config.wait && !this.onlyObserves)
      this.waitingRoom = new WaitingRoom(config.wait, source.ledger, services.clock)
    this.presenter = filter.presenter ?? budgetPresenter(name, this.budgets)
  }
}

export function openBudget(
  ruleName: string,
  { name, unit, algorithm, leaseMs }: BudgetConfig,
  { source, config }: Pick<FilterParts, 'source' | 'config'>,
  events: BudgetEvents | undefined
): Budget {
  const { maxKeys, maxReservations } = config
  return source.open(ruleName, name, { unit, algorithm, leaseMs, maxKeys, maxReservations }, events)
}

export function budgetEvents(metrics: StoreMetrics, log: AccountingLog, services: Services): BudgetEvents {
  let confirmed: Tally | undefined
  return {
    orphaned(count) {
      services.metrics.counter('reservations', metrics.rule, 'orphaned').value += count
    },
    settled() {
      confirmed ??= services.metrics.counter(
        'backend_reconciliation',
        metrics.rule,
        metrics.backend,
        'completed'
      )
      confirmed.value += 1
    },
    settlementLost(phase, fault) {
      metrics.storeFailed(fault)
      log.failure(services.log, phase, fault)
    }
  }
}
