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
import { HELD, OPEN_HOLDS, type Counter } from './counter.js'
import { ExpiringTable } from './expiring-table.js'
import { Overrides } from './overrides.js'
import type { Row } from './row.js'

/** The wait that is reported where time alone cannot tell. */
const UNKNOWN_WAIT_MS = 1000

/** One hold on its way through a decision and, if it is taken, until it is settled. */
export interface Claim {
  readonly budget: MemoryBudget
  /** A new key's row is stored only when something is taken, so a denial leaves no trace. */
  readonly row: Row
  readonly amount: number
  readonly capacity: number
  counted: number
  refused: RefusalReason | undefined
  mark: number
  isOpen: boolean
}

/** The accounts of one budget: their rows, overrides and watchers, and the caps on them. */
export class MemoryBudget implements Budget {
  openReservations = 0
  private readonly accounts: ExpiringTable
  private readonly overrides: Overrides
  private readonly watchers = new Map<string, Set<() => void>>()

  constructor(
    public spec: BudgetSpec,
    private readonly counter: Counter,
    private readonly clock: Clock
  ) {
    counter.configure(spec.algorithm, clock.now())
    this.accounts = new ExpiringTable(counter.width, clock, (row, now) => {
      counter.count(row, now)
      return row.get(OPEN_HOLDS) > 0 ? Infinity : counter.msUntil(row, 0, now)
    })
    this.overrides = new Overrides(clock)
  }

  get activeKeys(): number {
    this.accounts.sweep(this.clock.now())
    return this.accounts.size
  }

  get isConcurrency(): boolean {
    return this.spec.algorithm.kind === 'concurrency'
  }

  get isWatched(): boolean {
    return this.watchers.size > 0
  }

  reopen(spec: BudgetSpec): void {
    if (!isDeepStrictEqual(spec.algorithm, this.spec.algorithm)) {
      const now = this.clock.now()
      this.counter.configure(spec.algorithm, now)
      this.accounts.recheckAll(now)
    }
    this.spec = spec
  }

  /** Judges a hold, and takes nothing yet. */
  claim({ key, amount, capacity: configured }: Hold, staysOpen: boolean, now: number): Claim {
    const row = this.accounts.find(key)
    const counted = this.counter.count(row, now)
    const capacity = this.overrides.isEmpty
      ? configured
      : (this.overrides.get(key, now)?.capacity ?? configured)
    let refused: RefusalReason | undefined
    if (Math.max(amount, 1) > capacity - counted) refused = 'budget_exhausted'
    else if (counted === 0 && !this.hasRoomFor(row, now)) refused = 'key_capacity'
    else if (staysOpen && this.openReservations >= this.spec.maxReservations) refused = 'reservation_capacity'
    return { budget: this, row, amount, capacity, counted, refused, mark: 0, isOpen: false }
  }

  hold(claim: Claim, now: number): void {
    const row = this.stored(claim.row, now)
    claim.mark = this.counter.hold(row, claim.amount)
    claim.counted += claim.amount
    claim.isOpen = true
    row.add(OPEN_HOLDS, 1)
    this.openReservations++
  }

  charge(claim: Claim, now: number): void {
    this.addUsage(claim.row, claim.amount, now)
    if (!this.isConcurrency) claim.counted += claim.amount
  }

  /** Charges usage that was never admitted here, so neither the capacity nor a cap can turn it away. */
  chargeUnheld(key: string, amount: number, now: number): void {
    this.addUsage(this.upToDate(key, now), amount, now)
  }

  settle(claim: Claim, actual: number, now: number): void {
    const row = this.accounts.locate(claim.row)
    claim.isOpen = false
    this.counter.count(row, now)
    this.counter.settle(row, claim.mark, claim.amount, actual, now)
    row.add(OPEN_HOLDS, -1)
    this.openReservations--
    this.expireWhenIdle(row, now)
  }

  standing({ row, capacity, counted }: Claim, now: number): Standing {
    const resetMs = this.counter.msUntil(this.accounts.locate(row), 0, now)
    return { capacity, remaining: capacity - counted, resetMs }
  }

  refusal(claim: Claim, reason: RefusalReason, holdIndex: number, now: number): Refusal {
    if (reason !== 'budget_exhausted') {
      return { holdIndex, reason, waitMs: UNKNOWN_WAIT_MS, onlyHolds: reason === 'reservation_capacity' }
    }
    const level = claim.capacity - Math.max(claim.amount, 1)
    if (level < 0) return { holdIndex, reason, waitMs: Infinity, onlyHolds: false }
    const row = this.accounts.locate(claim.row)
    const waitMs = this.isConcurrency ? UNKNOWN_WAIT_MS : Math.max(1, this.counter.msUntil(row, level, now))
    return { holdIndex, reason, waitMs, onlyHolds: claim.counted - row.get(HELD) <= level }
  }

  read(account: Account, now: number): AccountState {
    const row = this.accounts.find(account.key)
    const counted = this.counter.count(row, now)
    const override = this.overrides.get(account.key, now)
    const capacity = override?.capacity ?? account.capacity
    const resetMs = this.counter.msUntil(row, 0, now)
    const held = row.get(HELD)
    return {
      capacity,
      remaining: capacity - counted,
      resetMs,
      used: Math.max(0, counted - held),
      held,
      override
    }
  }

  setUsage(key: string, used: number, now: number): void {
    const row = this.stored(this.upToDate(key, now), now)
    this.counter.setUsed(row, used, now)
    this.expireWhenIdle(row, now)
    this.announceRoom(key)
  }

  setOverride(key: string, capacity: number, expiresAt: number): void {
    this.overrides.set(key, capacity, expiresAt)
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
    const watchers = this.watchers.get(key)
    if (!watchers) return
    // A callback may start or stop watchers.
    for (const watcher of [...watchers]) if (watchers.has(watcher)) watcher()
  }

  close(): void {
    this.accounts.close()
    this.overrides.close()
  }

  private upToDate(key: string, now: number): Row {
    const row = this.accounts.find(key)
    this.counter.count(row, now)
    return row
  }

  private stored(row: Row, now: number): Row {
    if (!this.accounts.isStored(this.accounts.locate(row))) {
      this.accounts.store(row)
      this.counter.count(row, now)
    }
    return row
  }

  /** For a row in which nothing counts. It may still be stored, waiting to be swept. */
  private hasRoomFor(row: Row, now: number): boolean {
    if (row.get(OPEN_HOLDS) > 0 || this.keysBeside(row) < this.spec.maxKeys) return true
    this.accounts.sweep(now)
    return this.keysBeside(this.accounts.locate(row)) < this.spec.maxKeys
  }

  private keysBeside(row: Row): number {
    return this.accounts.size - (this.accounts.isStored(row) ? 1 : 0)
  }

  private addUsage(row: Row, amount: number, now: number): void {
    this.stored(row, now)
    this.counter.settle(row, this.counter.hold(row, 0), 0, amount, now)
    this.expireWhenIdle(row, now)
  }

  private expireWhenIdle(row: Row, now: number): void {
    if (row.get(OPEN_HOLDS) === 0) this.accounts.expireBy(row, now + this.counter.msUntil(row, 0, now))
  }
}
