import { isDeepStrictEqual } from 'node:util'
import type { Clock } from '../../clock.js'
import type {
  Account,
  AccountState,
  Budget,
  BudgetSpec,
  Hold,
  Refusal,
  RefusalReason,
  Standing
} from '../ledger.js'
import { UNKNOWN_WAIT_MS, type Counter, type Tally } from './counter.js'
import { ExpiringTable } from './expiring-table.js'
import type { Entry } from './shard.js'

/** One hold on its way through a decision and, if it is taken, until it is settled. */
export interface Claim {
  readonly budget: MemoryBudget
  /** A new key's tally joins the table only when something is taken, so a denial leaves no trace. */
  readonly tally: Tally
  readonly amount: number
  readonly capacity: number
  counted: number
  refused: RefusalReason | undefined
  mark: number
  isOpen: boolean
}

interface Override extends Entry {
  capacity: number
  expiresAt: number
}

/** The accounts of one budget: their tallies, overrides and watchers, and the caps on them. */
export class MemoryBudget implements Budget {
  openReservations = 0
  private readonly tallies: ExpiringTable<Tally>
  private readonly overrides: ExpiringTable<Override>
  private readonly watchers = new Map<string, Set<() => void>>()

  constructor(
    public spec: BudgetSpec,
    private readonly counter: Counter,
    private readonly clock: Clock
  ) {
    counter.configure(spec.algorithm, clock.now())
    this.tallies = new ExpiringTable(clock, (tally, now) => this.msUntilIdle(tally, now))
    this.overrides = new ExpiringTable(clock, (override, now) => override.expiresAt - now)
  }

  get activeKeys(): number {
    this.tallies.sweep(this.clock.now())
    return this.tallies.size
  }

  get isConcurrency(): boolean {
    return this.spec.algorithm.kind === 'concurrency'
  }

  reopen(spec: BudgetSpec): void {
    if (!isDeepStrictEqual(spec.algorithm, this.spec.algorithm)) {
      const now = this.clock.now()
      this.counter.configure(spec.algorithm, now)
      this.tallies.recheckAll(now)
    }
    this.spec = spec
  }

  /** Judges a hold, and takes nothing yet. */
  claim({ key, amount, capacity: configured }: Hold, staysOpen: boolean, now: number): Claim {
    const tally = this.tallyOf(key)
    const counted = this.counter.count(tally, now)
    const capacity = this.overrideOf(key, now)?.capacity ?? configured
    let refused: RefusalReason | undefined
    if (Math.max(amount, 1) > capacity - counted) refused = 'budget_exhausted'
    else if (counted === 0 && tally.openHolds === 0 && !this.hasRoomFor(tally, now)) refused = 'key_capacity'
    else if (staysOpen && this.openReservations >= this.spec.maxReservations) refused = 'reservation_capacity'
    return { budget: this, tally, amount, capacity, counted, refused, mark: 0, isOpen: false }
  }

  hold(claim: Claim, now: number): void {
    const { tally, amount } = claim
    claim.mark = this.counter.hold(tally, amount, now)
    claim.counted += amount
    claim.isOpen = true
    tally.openHolds++
    this.openReservations++
    if (tally.shard === undefined) this.tallies.keep(tally, Infinity)
  }

  charge(claim: Claim, now: number): void {
    this.addUsage(claim.tally, claim.amount, now)
    if (!this.isConcurrency) claim.counted += claim.amount
  }

  /** Charges usage that was never admitted here, so neither the capacity nor a cap can turn it away. */
  chargeUnheld(key: string, amount: number, now: number): void {
    const tally = this.tallyOf(key)
    this.counter.count(tally, now)
    this.addUsage(tally, amount, now)
  }

  settle(claim: Claim, actual: number, now: number): void {
    const { tally } = claim
    claim.isOpen = false
    this.counter.count(tally, now)
    this.counter.settle(tally, claim.mark, claim.amount, actual, now)
    this.openReservations--
    if (--tally.openHolds === 0) this.keep(tally, now)
  }

  standing({ tally, capacity, counted }: Claim, now: number): Standing {
    return { capacity, remaining: capacity - counted, resetMs: this.counter.msUntil(tally, 0, now) }
  }

  refusal(claim: Claim, reason: RefusalReason, holdIndex: number, now: number): Refusal {
    if (reason !== 'budget_exhausted') {
      return { holdIndex, reason, waitMs: UNKNOWN_WAIT_MS, onlyHolds: reason === 'reservation_capacity' }
    }
    const { tally } = claim
    const level = claim.capacity - Math.max(claim.amount, 1)
    if (level < 0) return { holdIndex, reason, waitMs: Infinity, onlyHolds: false }
    const waitMs = this.isConcurrency ? UNKNOWN_WAIT_MS : Math.max(1, this.counter.msUntil(tally, level, now))
    return { holdIndex, reason, waitMs, onlyHolds: claim.counted - tally.held <= level }
  }

  read(account: Account, now: number): AccountState {
    const tally = this.tallyOf(account.key)
    const counted = this.counter.count(tally, now)
    const override = this.overrideOf(account.key, now)
    const capacity = override?.capacity ?? account.capacity
    return {
      capacity,
      remaining: capacity - counted,
      resetMs: this.counter.msUntil(tally, 0, now),
      used: Math.max(0, counted - tally.held),
      held: tally.held,
      override: override && { capacity, expiresInMs: Math.ceil(override.expiresAt - now) }
    }
  }

  setUsage(key: string, used: number, now: number): void {
    const tally = this.tallyOf(key)
    this.counter.count(tally, now)
    this.counter.setUsed(tally, used, now)
    this.keep(tally, now)
    this.announceRoom(key)
  }

  setOverride(key: string, capacity: number, expiresAt: number): void {
    const override = this.overrides.get(key) ?? { key, shard: undefined, position: 0, capacity, expiresAt }
    override.capacity = capacity
    override.expiresAt = expiresAt
    this.overrides.keep(override, expiresAt)
    this.announceRoom(key)
  }

  watch(key: string, onRoom: () => void): () => void {
    const watchers = this.watchers.get(key) ?? new Set()
    // A function of its own, so that one callback can watch twice and stop once.
    const watcher = (): void => onRoom()
    this.watchers.set(key, watchers.add(watcher))
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.watchers.delete(key)
    }
  }

  announceRoom(key: string): void {
    const watchers = this.watchers.size > 0 && this.watchers.get(key)
    if (!watchers) return
    // A callback may start or stop watchers.
    for (const watcher of [...watchers]) if (watchers.has(watcher)) watcher()
  }

  close(): void {
    this.tallies.close()
    this.overrides.close()
  }

  private tallyOf(key: string): Tally {
    return this.tallies.get(key) ?? this.counter.blank(key)
  }

  private overrideOf(key: string, now: number): Override | undefined {
    const override = this.overrides.size > 0 ? this.overrides.get(key) : undefined
    return override !== undefined && override.expiresAt > now ? override : undefined
  }

  /** Whether an idle tally may become live. It may still be in the table, waiting to be swept. */
  private hasRoomFor(tally: Tally, now: number): boolean {
    if (this.keysBeside(tally) >= this.spec.maxKeys) this.tallies.sweep(now)
    return this.keysBeside(tally) < this.spec.maxKeys
  }

  private keysBeside(tally: Tally): number {
    return tally.shard === undefined ? this.tallies.size : this.tallies.size - 1
  }

  private addUsage(tally: Tally, amount: number, now: number): void {
    this.counter.settle(tally, this.counter.hold(tally, 0, now), 0, amount, now)
    if (tally.shard === undefined) this.keep(tally, now)
  }

  private keep(tally: Tally, now: number): void {
    this.tallies.keep(tally, tally.openHolds > 0 ? Infinity : now + this.counter.msUntil(tally, 0, now))
  }

  private msUntilIdle(tally: Tally, now: number): number {
    if (tally.openHolds > 0) return Infinity
    this.counter.count(tally, now)
    return this.counter.msUntil(tally, 0, now)
  }
}
