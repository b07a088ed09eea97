import type { Clock } from '../clock.js'
import type { Budget, BudgetEvents, BudgetSpec, Ledger } from '../ledger/ledger.js'
import type { Logger } from '../logger.js'
import type { Metrics } from '../telemetry/metrics.js'
import type { Call } from './call.js'
import type { UsageRecord } from './usage-record.js'

/** What every filter of one plugin instance shares. */
export interface Services {
  readonly clock: Clock
  readonly metrics: Metrics
  readonly log: Logger
  readonly onUsage: ((record: UsageRecord, call: Call) => unknown) | undefined
}

/** Where one filter gets its budgets. */
export interface BudgetSource {
  readonly filterId: string
  readonly ledger: Ledger
  readonly failsOpen: boolean
  /** `rule` is empty for a budget that belongs to the whole filter. */
  open(rule: string, name: string, spec: Omit<BudgetSpec, 'id'>, events?: BudgetEvents): Budget
  /** On a shared store, as Praxis's dashboards expect, those of the whole namespace and algorithm. */
  openReservations(budget: Budget): number
}
