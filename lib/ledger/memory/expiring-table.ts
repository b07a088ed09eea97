import type { Clock } from '../../clock.js'
import { hashOf } from './hash.js'
import { Row } from './row.js'
import { NOT_FOUND, Shard } from './shard.js'

/** Growing a million rows in one piece would stop the process for tens of milliseconds. */
const SHARDS = 256
const ROWS_PER_SWEEP = 1024
const SWEEP_INTERVAL_MS = 1000

/**
 * Rows of numbers by key, dropped a few at a time, on one timer, once they have expired. A row's life may
 * lengthen without the table being told: it asks `msLeft` before it drops anything.
 */
export class ExpiringTable {
  size = 0
  private readonly shards = new Array<Shard | undefined>(SHARDS).fill(undefined)
  /** Its first row stands in for any key that is not stored. */
  private readonly scratch: Shard
  /** Changes whenever rows may have moved. */
  private layout = 0
  /** A global limit asks for the same key every time. */
  private lastFound: Row | undefined
  /** No row expires before this. */
  private dueAt = Infinity
  private timerAt = Infinity
  private cancelTimer: (() => void) | undefined
  private closed = false

  constructor(
    private readonly width: number,
    private readonly clock: Clock,
    private readonly msLeft: (row: Row, now: number) => number
  ) {
    this.scratch = new Shard(width)
  }

  /** The key's row, which may have expired, or else a row of zeros that is not stored. */
  find(key: string): Row {
    const { lastFound } = this
    return lastFound !== undefined && lastFound.key === key ? lastFound : this.lookUp(key)
  }

  /** Makes a row usable again after others were stored or swept. */
  locate(row: Row): Row {
    return row.layout === this.layout ? row : this.relocate(row)
  }

  isStored(row: Row): boolean {
    return row.shard !== this.scratch
  }

  /** Gives a row that is not stored a place of its own: all zeros, and kept until `expireBy` says. */
  store(row: Row): void {
    const hash = hashOf(row.key)
    const shard = (this.shards[shardNumber(hash)] ??= new Shard(this.width))
    row.moveTo(shard, shard.add(row.key, hash), this.nextLayout())
    this.size++
  }

  /** Notes that a stored row may expire as soon as this. */
  expireBy(row: Row, dueAt: number): void {
    row.shard.expireBy(row.position, dueAt)
    if (dueAt < this.dueAt) this.sweepFrom(dueAt)
  }

  /** For when any row may expire sooner than the table was told. */
  recheckAll(now: number): void {
    for (const shard of this.shards) shard?.makeAllDue(now)
    this.sweepFrom(now)
  }

  /** Drops expired rows, with a bounded amount of work. */
  sweep(now: number): void {
    if (now < this.dueAt) return
    const layout = this.nextLayout()
    let work = ROWS_PER_SWEEP
    let dueAt = Infinity
    this.shards.forEach((shard, number) => {
      if (shard === undefined) return
      if (shard.dueAt <= now && work > 0) {
        this.size -= shard.size
        work = shard.sweep(now, work, (at) => this.msLeft(new Row(shard.keys[at]!, shard, at, layout), now))
        this.size += shard.size
      }
      if (shard.size === 0) this.shards[number] = undefined
      else dueAt = Math.min(dueAt, shard.dueAt)
    })
    this.dueAt = dueAt
  }

  close(): void {
    this.closed = true
    this.cancelTimer?.()
  }

  private lookUp(key: string): Row {
    const hash = hashOf(key)
    const shard = this.shards[shardNumber(hash)]
    const position = shard === undefined ? NOT_FOUND : shard.find(key, hash)
    if (position !== NOT_FOUND) return (this.lastFound = new Row(key, shard!, position, this.layout))
    this.scratch.cells.fill(0)
    return new Row(key, this.scratch, 0, this.layout)
  }

  private relocate(row: Row): Row {
    const { shard, position } = this.lookUp(row.key)
    row.moveTo(shard, position, this.layout)
    return row
  }

  private nextLayout(): number {
    this.lastFound = undefined
    return ++this.layout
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

/** The last shard gets twice as many keys as the first, so that they do not all have to grow at the same moment. */
function shardNumber(hash: number): number {
  const share = (hash >>> 16) / 2 ** 16
  return ((share * (4 - share) * SHARDS) / 3) | 0
}
