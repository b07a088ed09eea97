import type { Clock } from '../../clock.js'
import { periodAround, type Span } from '../calendar.js'
import type { Algorithm } from '../ledger.js'
import { HELD, type Counter } from './counter.js'
import type { Row } from './row.js'

type Settings = Extract<Algorithm, { kind: 'calendar' }>

const USED = 2
/** The wall time of the last count, which says what period the figures belong to. */
const COUNTED_AT = 3
/** Goes up with each new period. */
const GENERATION = 4

/** A hold belongs to the period that took it. A later period sees only its overage. */
export class CalendarPeriod implements Counter<Settings> {
  readonly width = 5
  private settings!: Settings
  private current!: Span

  constructor(private readonly clock: Clock) {}

  configure(settings: Settings): void {
    this.current = periodAround(settings.period, settings.timeZone, this.clock.wallNow())
    this.settings = settings
  }

  count(row: Row): number {
    const wallMs = this.clock.wallNow()
    if (wallMs >= this.current.endMs || wallMs < this.current.startMs) {
      this.current = periodAround(this.settings.period, this.settings.timeZone, wallMs)
    }
    if (row.get(COUNTED_AT) < this.current.startMs) {
      row.set(USED, 0)
      row.set(HELD, 0)
      row.add(GENERATION, 1)
    }
    row.set(COUNTED_AT, wallMs)
    return row.get(USED) + row.get(HELD)
  }

  hold(row: Row, amount: number): number {
    row.add(HELD, amount)
    return row.get(GENERATION)
  }

  settle(row: Row, generation: number, estimate: number, actual: number): void {
    if (generation === row.get(GENERATION)) {
      row.add(HELD, -estimate)
      row.add(USED, actual)
    } else row.add(USED, Math.max(0, actual - estimate))
  }

  setUsed(row: Row, used: number): void {
    row.set(USED, used)
  }

  msUntil(row: Row, level: number): number {
    return row.get(USED) + row.get(HELD) <= level ? 0 : Math.ceil(this.current.endMs - row.get(COUNTED_AT))
  }
}
