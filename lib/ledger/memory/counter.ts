import type { Algorithm } from '../ledger.js'
import type { Row } from './row.js'

// The first cells of every account's row. Each algorithm names the rest.
export const OPEN_HOLDS = 0
/** What the open holds take. */
export const HELD = 1

/**
 * The arithmetic of one algorithm, on a row that starts as zeros. At any instant `count` comes first, and the
 * other methods rely on it.
 */
export interface Counter<A extends Algorithm = Algorithm> {
  /** How many cells a row has. */
  readonly width: number

  /** Takes new settings, and keeps the usage. */
  configure(algorithm: A, now: number): void

  /** Brings a row up to date, and returns what counts against the capacity: usage and holds. */
  count(row: Row, now: number): number

  /** Returns a mark, by which `settle` knows when the amount was taken. */
  hold(row: Row, amount: number): number

  settle(row: Row, mark: number, estimate: number, actual: number, now: number): void

  setUsed(row: Row, used: number, now: number): void

  /** Whole milliseconds until at most `level` counts, were each open hold to be settled as it is. */
  msUntil(row: Row, level: number, now: number): number
}
