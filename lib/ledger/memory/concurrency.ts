import { HELD, type Counter } from './counter.js'
import type { Row } from './row.js'

/** Only open holds count: there is no usage, and time changes nothing. */
export class Concurrency implements Counter {
  readonly width = 2

  configure(): void {}

  count(row: Row): number {
    return row.get(HELD)
  }

  hold(row: Row, amount: number): number {
    row.add(HELD, amount)
    return 0
  }

  settle(row: Row, _mark: number, estimate: number): void {
    row.add(HELD, -estimate)
  }

  setUsed(): void {}

  msUntil(): number {
    return 0
  }
}
