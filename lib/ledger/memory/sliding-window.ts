import type { Algorithm } from '../ledger.js'
import { HELD, type Counter } from './counter.js'
import type { Row } from './row.js'

type Settings = Extract<Algorithm, { kind: 'sliding_window' }>

const SUB_WINDOWS = 60

// Only sub-windows with usage are stored, each by the time at which it ends. The newest is in the cells, and
// the older ones are in the row's list: end, amount, end, amount…, oldest first.
const USED = 2
const NEWEST = 3
const NEWEST_END = 4
/** Spares most requests a look at the list. */
const OLDEST_END = 5

/**
 * Sub-windows are aligned to the Unix epoch, and each leaves a whole window after its end. An open hold is in
 * none of them, so it counts for as long as it is open. To tell a wait, it is taken to be in the current one.
 */
export class SlidingWindow implements Counter<Settings> {
  readonly width = 6
  private windowMs = 0
  private currentEnd = 0

  /** `epochMs` is the Unix time at which the monotonic clock read zero. */
  constructor(private readonly epochMs: number) {}

  configure({ windowMs }: Settings): void {
    this.windowMs = windowMs
    this.currentEnd = 0
  }

  count(row: Row, now: number): number {
    if (now >= this.currentEnd) this.startSubWindow(now)
    // A sub-window from before the window was shortened may reach far into the future.
    if (row.get(NEWEST_END) > this.currentEnd) pullBack(row, this.currentEnd)
    if (row.get(OLDEST_END) <= now - this.windowMs) dropUpTo(row, now - this.windowMs)
    return row.get(USED) + row.get(HELD)
  }

  hold(row: Row, amount: number): number {
    row.add(HELD, amount)
    return this.currentEnd
  }

  settle(row: Row, takenEnd: number, estimate: number, actual: number, now: number): void {
    row.add(HELD, -estimate)
    const isEarlier = takenEnd < this.currentEnd && takenEnd > now - this.windowMs
    const backdated = isEarlier ? Math.min(estimate, actual) : 0
    if (backdated > 0) add(row, takenEnd, backdated)
    if (actual > backdated) add(row, this.currentEnd, actual - backdated)
  }

  setUsed(row: Row, used: number): void {
    dropUpTo(row, Infinity)
    if (used > 0) add(row, this.currentEnd, used)
  }

  msUntil(row: Row, level: number, now: number): number {
    const used = row.get(USED)
    const excess = used + row.get(HELD) - level
    if (excess <= 0) return 0
    let end = this.currentEnd
    if (excess <= used)
      end = excess > used - row.get(NEWEST) ? row.get(NEWEST_END) : endThatFrees(row, excess)
    return Math.ceil(end + this.windowMs - now)
  }

  private startSubWindow(now: number): void {
    const widthMs = Math.ceil(this.windowMs / SUB_WINDOWS)
    const wholeMs = Math.floor(now)
    this.currentEnd = wholeMs - ((wholeMs + this.epochMs) % widthMs) + widthMs
  }
}

function add(row: Row, end: number, amount: number): void {
  row.add(USED, amount)
  if (end === row.get(NEWEST_END)) row.add(NEWEST, amount)
  else addSubWindow(row, end, amount)
}

function addSubWindow(row: Row, end: number, amount: number): void {
  const newestEnd = row.get(NEWEST_END)
  if (end < newestEnd) return setOlder(row, withAmount(row.list, end, amount))
  const newest = row.get(NEWEST)
  row.set(NEWEST, amount)
  row.set(NEWEST_END, end)
  setOlder(row, newest > 0 ? withAmount(row.list, newestEnd, newest) : row.list)
}

/** A list grows by being copied, so it has no spare room. */
function withAmount(older: number[], end: number, amount: number): number[] {
  let i = older.length
  while (i > 0 && older[i - 2]! > end) i -= 2
  if (i === 0 || older[i - 2] !== end) return older.toSpliced(i, 0, end, amount)
  older[i - 1]! += amount
  return older
}

function setOlder(row: Row, older: number[]): void {
  row.list = older.length > 0 ? older : undefined
  row.set(OLDEST_END, older[0] ?? row.get(NEWEST_END))
}

function dropUpTo(row: Row, cutoff: number): void {
  if (row.get(USED) === 0) return
  const older = row.list
  let i = 0
  for (; i < older.length && older[i]! <= cutoff; i += 2) row.add(USED, -older[i + 1]!)
  if (row.get(NEWEST_END) <= cutoff) for (const cell of [USED, NEWEST, NEWEST_END]) row.set(cell, 0)
  setOlder(row, older.slice(i))
}

/** Moves all usage that is dated after `end` to it. */
function pullBack(row: Row, end: number): void {
  const older = row.list
  let i = older.length
  for (; i > 0 && older[i - 2]! >= end; i -= 2) row.add(NEWEST, older[i - 1]!)
  row.set(NEWEST_END, end)
  setOlder(row, older.slice(0, i))
}

/** The end of the first sub-window whose leaving has taken `amount` out of the window. */
function endThatFrees(row: Row, amount: number): number {
  const older = row.list
  let freed = 0
  for (let i = 0; i < older.length; i += 2) {
    freed += older[i + 1]!
    if (freed >= amount) return older[i]!
  }
  return row.get(NEWEST_END)
}
