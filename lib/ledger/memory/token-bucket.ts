import type { Algorithm } from '../ledger.js'
import type { Counter, Tally } from './counter.js'

type Settings = Extract<Algorithm, { kind: 'token_bucket' }>

/** A refill rate and the one that replaced it, so that time already past keeps the rate that it had. */
interface Rate {
  readonly perSecond: number
  next: { readonly rate: Rate; readonly from: number } | undefined
}

/**
 * The bucket is owed `taken`, less the refill from `since` on. The two start afresh only when it is full, so
 * amounts add as integers and rounding errors do not build up. No capacity is stored: it is free to change.
 */
interface BucketTally extends Tally {
  taken: number
  since: number
  rate: Rate
}

export class TokenBucket implements Counter<BucketTally, Settings> {
  private rate: Rate = { perSecond: 0, next: undefined }

  configure({ refillPerSecond }: Settings, now: number): void {
    const rate = { perSecond: refillPerSecond, next: undefined }
    this.rate.next = { rate, from: now }
    this.rate = rate
  }

  blank(key: string): BucketTally {
    return { key, shard: undefined, position: 0, held: 0, openHolds: 0, taken: 0, since: 0, rate: this.rate }
  }

  count(tally: BucketTally, now: number): number {
    for (let next = tally.rate.next; next !== undefined; next = next.rate.next) {
      restart(tally, Math.max(0, owed(tally, next.from)), next.from)
      tally.rate = next.rate
    }
    const amount = owed(tally, now)
    if (amount > 0) return amount
    restart(tally, 0, now)
    return 0
  }

  hold(tally: BucketTally, amount: number): number {
    tally.held += amount
    tally.taken += amount
    return 0
  }

  /** A refund past full is cut off by the next `count`. */
  settle(tally: BucketTally, _mark: number, estimate: number, actual: number): void {
    tally.held -= estimate
    tally.taken += actual - estimate
  }

  setUsed(tally: BucketTally, used: number, now: number): void {
    restart(tally, used + tally.held, now)
  }

  msUntil(tally: BucketTally, level: number, now: number): number {
    if (tally.taken <= level) return 0
    return Math.max(0, Math.ceil(((tally.taken - level) * 1000) / tally.rate.perSecond - (now - tally.since)))
  }
}

function owed({ taken, since, rate }: BucketTally, now: number): number {
  return taken - ((now - since) * rate.perSecond) / 1000
}

function restart(tally: BucketTally, taken: number, now: number): void {
  tally.taken = taken
  tally.since = now
}
