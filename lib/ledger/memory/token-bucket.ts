import type { Algorithm } from '../ledger.js'
import { HELD, type Counter } from './counter.js'
import type { Row } from './row.js'

type Settings = Extract<Algorithm, { kind: 'token_bucket' }>

// A bucket is owed TAKEN, less the refill from SINCE on. The two start afresh only when it is full, so amounts
// add as integers and rounding errors do not build up. No capacity is stored: it is free to change.
const TAKEN = 2
const SINCE = 3

export class TokenBucket implements Counter<Settings> {
  readonly width = 4
  private perSecond = 0
  private configuredAt = 0
  /** Time that has passed keeps the rate that it had. */
  private readonly earlierRates: { perSecond: number; until: number }[] = []

  configure({ refillPerSecond }: Settings, now: number): void {
    this.earlierRates.push({ perSecond: this.perSecond, until: now })
    this.perSecond = refillPerSecond
    this.configuredAt = now
  }

  count(row: Row, now: number): number {
    if (row.get(SINCE) < this.configuredAt) this.refillAtEarlierRates(row)
    const amount = owed(row, this.perSecond, now)
    if (amount === 0) restart(row, 0, now)
    return amount
  }

  hold(row: Row, amount: number): number {
    row.add(HELD, amount)
    row.add(TAKEN, amount)
    return 0
  }

  /** A refund past full is cut off by the next `count`. */
  settle(row: Row, _mark: number, estimate: number, actual: number): void {
    row.add(HELD, -estimate)
    row.add(TAKEN, actual - estimate)
  }

  setUsed(row: Row, used: number, now: number): void {
    restart(row, used + row.get(HELD), now)
  }

  msUntil(row: Row, level: number, now: number): number {
    const refillMs = ((row.get(TAKEN) - level) * 1000) / this.perSecond
    return refillMs > 0 ? Math.max(0, Math.ceil(refillMs - (now - row.get(SINCE)))) : 0
  }

  private refillAtEarlierRates(row: Row): void {
    for (const { perSecond, until } of this.earlierRates) {
      if (row.get(SINCE) < until) restart(row, owed(row, perSecond, until), until)
    }
  }
}

function owed(row: Row, perSecond: number, now: number): number {
  return Math.max(0, row.get(TAKEN) - ((now - row.get(SINCE)) * perSecond) / 1000)
}

function restart(row: Row, taken: number, now: number): void {
  row.set(TAKEN, taken)
  row.set(SINCE, now)
}
