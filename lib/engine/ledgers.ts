import type { Clock } from '../clock.js'
import type { StoreConfig } from '../config/backend.js'
import type { Ledger } from '../ledger/ledger.js'
import { MemoryLedger } from '../ledger/memory/memory-ledger.js'
import type { Connection } from '../ledger/valkey/options.js'
import type { Metrics } from '../telemetry/metrics.js'
import type { Logger } from '../logger.js'

export type HostClient = Extract<Connection, { kind: 'client' }>['client']

interface LedgersOptions {
  readonly clock: Clock
  readonly hostClient: HostClient | undefined
  readonly log: Logger
  readonly metrics: Metrics
}

/** Opens one ledger for each distinct backend. They outlive any one configuration. */
export class Ledgers {
  /** Keeps every budget in memory, so that a configuration can be tried without its stores. */
  isOffline = false
  private readonly memory: Ledger
  private readonly shared = new Map<string, Promise<Ledger>>()

  constructor(private readonly options: LedgersOptions) {
    this.memory = new MemoryLedger(options.clock)
  }

  async open(store: StoreConfig | undefined): Promise<Ledger> {
    if (!store || this.isOffline) return this.memory
    const settings = JSON.stringify(store)
    if (!this.shared.has(settings)) this.shared.set(settings, this.connect(store))
    return this.shared.get(settings)!
  }

  async close(deadlineMs: number): Promise<void> {
    const ledgers = [this.memory, ...(await Promise.all(this.shared.values()))]
    await Promise.all(ledgers.map((ledger) => ledger.close(deadlineMs)))
  }

  private async connect(store: StoreConfig): Promise<Ledger> {
    const { hostClient, log, metrics } = this.options
    // Imported here, so that the memory backend loads no Redis client.
    const { createValkeyLedger } = await import('../ledger/valkey/valkey-ledger.js')
    return createValkeyLedger({
      ...store,
      connection: store.connection ?? { kind: 'client', client: hostClient! },
      onConnectionError: ({ fault, message }) => log.error({ error: fault }, `rate limit store: ${message}`),
      onSentinel(event) {
        if (event.kind === 'failover') metrics.counter('sentinel_failover', event.outcome).value += 1
        else metrics.counter('sentinel_discovery', event.phase, event.result).value += 1
      }
    })
  }
}
