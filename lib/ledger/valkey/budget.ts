import { periodAround, type Span } from '../calendar.js'
import type { Algorithm, Budget, BudgetEvents, BudgetSpec } from '../ledger.js'
import type { Keyspace } from './keyspace.js'
import type { Reply } from './script.js'

const MOST_CACHED_ADDRESSES = 20_000
const MOST_REMEMBERED_RATES = 8
/** As in algorithms.lua. */
const ALGORITHM_CODES = { sliding_window: 1, token_bucket: 2, calendar: 3, concurrency: 4 }

/** Our estimate of the server's time, and what turns a time of ours into one of the server's. */
export interface ServerClock {
  readonly now: number
  readonly offset: number
}

/** Where an account is stored. */
export interface Address {
  readonly budget: StoredBudget
  readonly partition: number
  readonly name: string
}

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0)

function settingOf(algorithm: Algorithm): string {
  switch (algorithm.kind) {
    case 'sliding_window':
      return String(algorithm.windowMs)
    case 'token_bucket':
      return String(algorithm.refillPerSecond)
    case 'calendar':
      return `${algorithm.period} ${algorithm.timeZone}`
    case 'concurrency':
      return ''
  }
}

/** A budget's names in the store, its settings as the script takes them, and the counts last seen. */
export class StoredBudget implements Budget {
  spec!: BudgetSpec
  /** The window, rate or period, as the budget's record keeps it. */
  setting!: string
  events: BudgetEvents | undefined
  readonly recordNames: string[]
  readonly indexNames: string[]
  private readonly addresses = new Map<string, Address>()
  private readonly keyCounts: number[]
  private readonly reservationCounts: number[]
  private rates: { from: number; perSecond: number }[] = []
  private periods: { algorithm: Algorithm; boundaries: [number, number, number, number] } | undefined

  constructor(
    readonly digest: string,
    private readonly keyspace: Keyspace
  ) {
    this.keyCounts = new Array<number>(keyspace.partitions).fill(0)
    this.reservationCounts = [...this.keyCounts]
    this.recordNames = this.keyCounts.map((_, partition) => keyspace.budget(partition, digest))
    this.indexNames = this.keyCounts.map((_, partition) => keyspace.keyIndex(partition, digest))
  }

  get activeKeys(): number {
    return sum(this.keyCounts)
  }

  get openReservations(): number {
    return sum(this.reservationCounts)
  }

  configure(spec: BudgetSpec, events: BudgetEvents | undefined, now: number): void {
    const { algorithm } = (this.spec = spec)
    this.setting = settingOf(algorithm)
    this.events = events
    if (algorithm.kind === 'token_bucket' && algorithm.refillPerSecond !== this.rates.at(-1)?.perSecond) {
      this.rates = [...this.rates, { from: now, perSecond: algorithm.refillPerSecond }].slice(
        -MOST_REMEMBERED_RATES
      )
    }
  }

  address(key: string): Address {
    let address = this.addresses.get(key)
    if (!address) {
      if (this.addresses.size === MOST_CACHED_ADDRESSES) this.addresses.clear()
      const { partition, name } = this.keyspace.account(this.digest, key)
      this.addresses.set(key, (address = { budget: this, partition, name }))
    }
    return address
  }

  /** Adds what `load_budget` in budget.lua reads. */
  addSettings(words: number[], serverClock: ServerClock): void {
    const { algorithm, maxKeys, maxReservations, leaseMs } = this.spec
    const parameters = this.parameters(algorithm, serverClock)
    const finiteLeaseMs = Math.min(leaseMs, Number.MAX_SAFE_INTEGER)
    words.push(
      ALGORITHM_CODES[algorithm.kind],
      maxKeys,
      maxReservations,
      finiteLeaseMs,
      parameters.length,
      ...parameters
    )
  }

  /** What the algorithm's `configure` reads. */
  private parameters(algorithm: Algorithm, { now, offset }: ServerClock): number[] {
    switch (algorithm.kind) {
      case 'sliding_window':
        return [algorithm.windowMs]
      case 'token_bucket': {
        const changes = []
        for (const { from, perSecond } of this.rates) changes.push(Math.floor(from + offset), perSecond)
        return changes
      }
      case 'calendar':
        return this.boundaries(algorithm, now)
      case 'concurrency':
        return []
    }
  }

  /** Lua knows no time zones, so it gets three periods and picks one by its own clock. */
  private boundaries(algorithm: Algorithm & { kind: 'calendar' }, serverNow: number): number[] {
    const known = this.periods
    if (
      known?.algorithm === algorithm &&
      known.boundaries[1] <= serverNow &&
      serverNow < known.boundaries[2]
    ) {
      return known.boundaries
    }
    const around = (time: number): Span => periodAround(algorithm.period, algorithm.timeZone, time)
    const { startMs, endMs } = around(serverNow)
    this.periods = {
      algorithm,
      boundaries: [around(startMs - 1).startMs, startMs, endMs, around(endMs).endMs]
    }
    return this.periods.boundaries
  }

  /** Takes in what batch.lua reported. */
  observe(partition: number, reply: Reply): void {
    this.keyCounts[partition] = reply.next()
    this.reservationCounts[partition] = reply.next()
    const orphaned = reply.next()
    if (orphaned > 0) this.events?.orphaned(orphaned)
  }
}
