import { randomInt } from 'node:crypto'
import type { Clock } from '../../clock.js'
import { Shard, type Entry } from './shard.js'

// One Map of a million keys stops the process for tens of milliseconds each time it rehashes. So a large
// table is split, while a small one is spared the hashing.
const SPLIT_AT_SIZE = 1024
const SHARD_BITS = 6
/** Secret, so that a client cannot aim its keys at one shard. */
const HASH_SEED = randomInt(2 ** 30)

const ENTRIES_PER_SWEEP = 256
const SWEEP_INTERVAL_MS = 1000

/**
 * A map that drops its entries once they have expired, a few at a time, on one timer. An entry's life may
 * lengthen without the table being told: it asks again before it drops anything.
 */
export class ExpiringTable<T extends Entry> {
  size = 0
  private shards = [new Shard<T>()]
  /** No entry expires before this. */
  private dueAt = Infinity
  private timerAt = Infinity
  private cancelTimer: (() => void) | undefined
  private closed = false

  constructor(
    private readonly clock: Clock,
    private readonly msLeft: (entry: T, now: number) => number
  ) {}

  /** The entry may have expired. */
  get(key: string): T | undefined {
    return this.shardOf(key).byKey.get(key)
  }

  /** Adds an entry, or notes that one may now expire sooner than it would have. */
  keep(entry: T, expiresAt: number): void {
    const { shard } = entry
    if (shard === undefined) {
      if (++this.size === SPLIT_AT_SIZE && this.shards.length === 1) this.split()
      this.shardOf(entry.key).add(entry, expiresAt)
    } else if (expiresAt < shard.dueAtOf(entry)) shard.bringForward(entry, expiresAt)
    else return
    if (expiresAt < this.dueAt) this.sweepFrom(expiresAt)
  }

  /** For when any entry may expire sooner than it would have. */
  recheckAll(now: number): void {
    for (const shard of this.shards) shard.makeAllDue(now)
    this.sweepFrom(now)
  }

  /** Drops expired entries, with a bounded amount of work. */
  sweep(now: number): void {
    if (now < this.dueAt) return
    let work = ENTRIES_PER_SWEEP
    let dueAt = Infinity
    for (const shard of this.shards) {
      for (; shard.firstDueAt <= now; work--) {
        if (work === 0) return
        const msLeft = this.msLeft(shard.first, now)
        if (msLeft > 0) shard.postponeFirst(now + msLeft)
        else {
          shard.removeFirst()
          this.size--
        }
      }
      dueAt = Math.min(dueAt, shard.firstDueAt)
    }
    this.dueAt = dueAt
    if (this.size === 0) this.shards.length = 1
  }

  close(): void {
    this.closed = true
    this.cancelTimer?.()
  }

  private shardOf(key: string): Shard<T> {
    const { shards } = this
    if (shards.length === 1) return shards[0]!
    let hash = HASH_SEED
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x9e3779b1)
    return shards[hash >>> (32 - SHARD_BITS)]!
  }

  private split(): void {
    const whole = this.shards[0]!
    this.shards = Array.from({ length: 2 ** SHARD_BITS }, () => new Shard<T>())
    for (const entry of whole.byKey.values()) this.shardOf(entry.key).add(entry, whole.dueAtOf(entry))
  }

  private sweepFrom(dueAt: number): void {
    this.dueAt = dueAt
    const timerAt = (Math.floor(dueAt / SWEEP_INTERVAL_MS) + 1) * SWEEP_INTERVAL_MS
    if (timerAt < this.timerAt) this.setTimer(timerAt)
  }

  private setTimer(timerAt: number): void {
    if (this.closed) return
    this.cancelTimer?.()
    this.timerAt = timerAt
    this.cancelTimer = this.clock.after(Math.max(0, timerAt - this.clock.now()), () => {
      const now = this.clock.now()
      this.timerAt = Infinity
      this.sweep(now)
      if (this.dueAt <= now) this.setTimer(now)
      else this.sweepFrom(this.dueAt)
    })
  }
}
