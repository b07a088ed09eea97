import type { Counter, Tally } from './counter.js'

/** Only open holds count: there is no usage, and time changes nothing. */
export class Concurrency implements Counter {
  configure(): void {}

  blank(key: string): Tally {
    return { key, shard: undefined, position: 0, held: 0, openHolds: 0 }
  }

  count(tally: Tally): number {
    return tally.held
  }

  hold(tally: Tally, amount: number): number {
    tally.held += amount
    return 0
  }

  settle(tally: Tally, _mark: number, estimate: number): void {
    tally.held -= estimate
  }

  setUsed(): void {}

  msUntil(): number {
    return 0
  }
}
