import type { Algorithm } from '../ledger.js'
import type { Counter, Tally } from './counter.js'

type Settings = Extract<Algorithm, { kind: 'sliding_window' }>

/** Only sub-windows with usage are stored, each by the time at which it ends. */
interface WindowTally extends Tally {
  /** The sum of all sub-windows. */
  used: number
  newest: number
  newestEnd: number
  /** End, amount, end, amount…, oldest first. Copied to grow, so it has no spare room. */
  older: number[]
}

const SUB_WINDOWS = 60
const NONE: number[] = []

/**
 * Sub-windows are aligned to the Unix epoch, and each leaves a whole window after its end. An open hold is in
 * none of them, so it counts for as long as it is open. To tell a wait, it is taken to be in the current one.
 */
export class SlidingWindow implements Counter<WindowTally, Settings> {
  private windowMs = 0
  private currentEnd = 0

  /** `epochMs` is the Unix time at which the monotonic clock read zero. */
  constructor(private readonly epochMs: number) {}

  configure({ windowMs }: Settings): void {
    this.windowMs = windowMs
    this.currentEnd = 0
  }

  blank(key: string): WindowTally {
    return {
      key,
      shard: undefined,
      position: 0,
      held: 0,
      openHolds: 0,
      used: 0,
      newest: 0,
      newestEnd: 0,
      older: NONE
    }
  }

  count(tally: WindowTally, now: number): number {
    if (now >= this.currentEnd) this.startSubWindow(now)
    const cutoff = now - this.windowMs
    if (tally.newestEnd <= cutoff) clear(tally)
    else if (tally.older.length > 0 && tally.older[0]! <= cutoff) dropOlder(tally, cutoff)
    // A sub-window from before the window was shortened may reach far into the future.
    if (tally.newestEnd > this.currentEnd) tally.newestEnd = this.currentEnd
    return tally.used + tally.held
  }

  hold(tally: WindowTally, amount: number): number {
    tally.held += amount
    return this.currentEnd
  }

  settle(tally: WindowTally, takenEnd: number, estimate: number, actual: number, now: number): void {
    tally.held -= estimate
    const isEarlier = takenEnd < this.currentEnd && takenEnd > now - this.windowMs
    const backdated = isEarlier ? Math.min(estimate, actual) : 0
    if (backdated > 0) add(tally, takenEnd, backdated)
    if (actual > backdated) add(tally, this.currentEnd, actual - backdated)
  }

  setUsed(tally: WindowTally, used: number): void {
    clear(tally)
    if (used > 0) add(tally, this.currentEnd, used)
  }

  msUntil(tally: WindowTally, level: number, now: number): number {
    const excess = tally.used + tally.held - level
    if (excess <= 0) return 0
    const end = excess > tally.used ? this.currentEnd : endThatFrees(tally, excess)
    return Math.ceil(end + this.windowMs - now)
  }

  private startSubWindow(now: number): void {
    const widthMs = Math.ceil(this.windowMs / SUB_WINDOWS)
    const wholeMs = Math.floor(now)
    this.currentEnd = wholeMs - ((wholeMs + this.epochMs) % widthMs) + widthMs
  }
}

function clear(tally: WindowTally): void {
  tally.used = tally.newest = tally.newestEnd = 0
  tally.older = NONE
}

function dropOlder(tally: WindowTally, cutoff: number): void {
  const { older } = tally
  let i = 0
  for (; i < older.length && older[i]! <= cutoff; i += 2) tally.used -= older[i + 1]!
  tally.older = i < older.length ? older.slice(i) : NONE
}

function add(tally: WindowTally, end: number, amount: number): void {
  tally.used += amount
  if (end === tally.newestEnd) tally.newest += amount
  else if (end < tally.newestEnd) addOlder(tally, end, amount)
  else {
    if (tally.newest > 0) addOlder(tally, tally.newestEnd, tally.newest)
    tally.newestEnd = end
    tally.newest = amount
  }
}

function addOlder(tally: WindowTally, end: number, amount: number): void {
  const { older } = tally
  let i = older.length
  while (i > 0 && older[i - 2]! > end) i -= 2
  if (i > 0 && older[i - 2] === end) older[i - 1]! += amount
  else tally.older = older.toSpliced(i, 0, end, amount)
}

/** The end of the first sub-window whose leaving has taken `amount` out of the window. */
function endThatFrees({ used, newest, newestEnd, older }: WindowTally, amount: number): number {
  if (amount > used - newest) return newestEnd
  let freed = 0
  for (let i = 0; i < older.length; i += 2) {
    freed += older[i + 1]!
    if (freed >= amount) return older[i]!
  }
  return newestEnd
}
