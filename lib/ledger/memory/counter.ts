import type { Algorithm } from '../ledger.js'
import type { Entry } from './shard.js'

/** One key's figures. Each algorithm adds its own. */
export interface Tally extends Entry {
  /** What open holds take. */
  held: number
  openHolds: number
}

/** The wait that is reported where time alone cannot tell. */
export const UNKNOWN_WAIT_MS = 1000

/**
 * The arithmetic of one algorithm. At any instant `count` comes first, and the other methods rely on it.
 * Tallies are object literals with every field written out, which is what keeps them small.
 */
export interface Counter<T extends Tally = Tally, A extends Algorithm = Algorithm> {
  /** Takes new parameters, and keeps the usage. */
  configure(algorithm: A, now: number): void

  blank(key: string): T

  /** Brings a tally up to date, and returns what counts against the capacity: usage and holds. */
  count(tally: T, now: number): number

  /** Returns a mark, by which `settle` knows when the amount was taken. */
  hold(tally: T, amount: number, now: number): number

  settle(tally: T, mark: number, estimate: number, actual: number, now: number): void

  setUsed(tally: T, used: number, now: number): void

  /** Whole milliseconds until at most `level` counts, were each open hold to be settled as it is. */
  msUntil(tally: T, level: number, now: number): number
}
