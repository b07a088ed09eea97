import type { Clock } from '../../clock.js'
import { periodAround, type Span } from '../calendar.js'
import type { Algorithm } from '../ledger.js'
import type { Counter, Tally } from './counter.js'

type Settings = Extract<Algorithm, { kind: 'calendar' }>

interface PeriodTally extends Tally {
  used: number
  /** When it was last counted, which says what period its figures belong to. */
  countedAtWallMs: number
  /** Goes up with each new period. */
  generation: number
}

/** A hold belongs to the period that took it. A later period sees only its overage. */
export class CalendarPeriod implements Counter<PeriodTally, Settings> {
  private settings!: Settings
  private current!: Span

  constructor(private readonly clock: Clock) {}

  configure(settings: Settings): void {
    // At once, so that no request waits for the time zone library to load.
    this.current = periodAround(settings.period, settings.timeZone, this.clock.wallNow())
    this.settings = settings
  }

  blank(key: string): PeriodTally {
    return {
      key,
      shard: undefined,
      position: 0,
      held: 0,
      openHolds: 0,
      used: 0,
      countedAtWallMs: 0,
      generation: 0
    }
  }

  count(tally: PeriodTally): number {
    const wallMs = this.clock.wallNow()
    if (wallMs >= this.current.endMs || wallMs < this.current.startMs) {
      this.current = periodAround(this.settings.period, this.settings.timeZone, wallMs)
    }
    if (tally.countedAtWallMs < this.current.startMs) {
      tally.used = tally.held = 0
      tally.generation++
    }
    tally.countedAtWallMs = wallMs
    return tally.used + tally.held
  }

  hold(tally: PeriodTally, amount: number): number {
    tally.held += amount
    return tally.generation
  }

  settle(tally: PeriodTally, generation: number, estimate: number, actual: number): void {
    if (generation === tally.generation) {
      tally.held -= estimate
      tally.used += actual
    } else tally.used += Math.max(0, actual - estimate)
  }

  setUsed(tally: PeriodTally, used: number): void {
    tally.used = used
  }

  msUntil(tally: PeriodTally, level: number): number {
    return tally.used + tally.held <= level ? 0 : Math.ceil(this.current.endMs - tally.countedAtWallMs)
  }
}
