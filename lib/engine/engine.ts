import { register, type Registry } from 'prom-client'
import { systemClock, type Clock } from '../clock.js'
import { Metrics } from '../telemetry/metrics.js'
import type { Services } from '../core/services.js'
import type { Logger } from '../logger.js'
import { FilterSet } from './filter-set.js'
import { Ledgers, type HostClient } from './ledgers.js'
import { OpenCalls } from './open-calls.js'

export interface EngineOptions {
  readonly log: Logger
  readonly registry?: Registry | undefined
  readonly clock?: Clock | undefined
  readonly hostClient?: HostClient | undefined
  readonly onUsage?: Services['onUsage']
}

/** How long closing waits for answers that are still due, and then as long again for the store. */
const CLOSE_DEADLINE_MS = 5000

/** Everything that outlives a configuration: ledgers, metrics and the calls in flight. */
export class Engine implements Services {
  readonly log: Logger
  readonly onUsage: Services['onUsage']
  readonly clock: Clock
  readonly metrics: Metrics
  readonly ledgers: Ledgers
  readonly openCalls = new OpenCalls()
  /** The filters in service. */
  filters = new FilterSet(this)

  constructor(readonly options: EngineOptions) {
    this.log = options.log
    this.onUsage = options.onUsage
    this.clock = options.clock ?? systemClock
    this.metrics = Metrics.of(options.registry ?? register)
    this.ledgers = new Ledgers({
      clock: this.clock,
      hostClient: options.hostClient,
      log: options.log,
      metrics: this.metrics
    })
  }

  /** Puts a new configuration in service. Calls in flight still settle through the old one. */
  replaceFilters(filters: FilterSet): void {
    this.filters.retire()
    this.filters = filters
  }

  async close(): Promise<void> {
    await this.openCalls.drain(CLOSE_DEADLINE_MS)
    await this.ledgers.close(CLOSE_DEADLINE_MS)
    this.filters.retire()
  }
}
