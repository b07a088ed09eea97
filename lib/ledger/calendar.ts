import type { Period } from './ledger.js'

/** From `startMs` up to, but not including, `endMs`. */
export interface Span {
  readonly startMs: number
  readonly endMs: number
}

type ClockPeriod = 'second' | 'minute' | 'hour'
type DatePeriod = Exclude<Period, ClockPeriod>

const LENGTH_MS = { second: 1000, minute: 60_000, hour: 3_600_000, day: 86_400_000, week: 604_800_000 }
const A_MONDAY_MS = Date.UTC(1969, 11, 29)

/** The period that contains an instant, on the clocks of an IANA time zone. Weeks start on Monday. */
export function periodAround(period: Period, timeZone: string, wallMs: number): Span {
  if (timeZone === 'UTC') return utcPeriod(period, wallMs)
  return period === 'second' || period === 'minute' || period === 'hour'
    ? zonedClockPeriod(period, timeZone, wallMs)
    : zonedDatePeriod(period, timeZone, wallMs)
}

function utcPeriod(period: Period, wallMs: number): Span {
  if (period === 'month' || period === 'year') {
    const date = new Date(wallMs)
    const year = date.getUTCFullYear()
    const [month, months] = period === 'month' ? [date.getUTCMonth(), 1] : [0, 12]
    return { startMs: Date.UTC(year, month), endMs: Date.UTC(year, month + months) }
  }
  const lengthMs = LENGTH_MS[period]
  const startMs = A_MONDAY_MS + Math.floor((wallMs - A_MONDAY_MS) / lengthMs) * lengthMs
  return { startMs, endMs: startMs + lengthMs }
}

/** A repeated hour is a period of its own, and a change of offset inside an hour splits it. */
function zonedClockPeriod(period: ClockPeriod, timeZone: string, wallMs: number): Span {
  const offsetMs = offsetMsAt(timeZone, wallMs)
  const local = utcPeriod(period, wallMs + offsetMs)
  const startMs = local.startMs - offsetMs
  const endMs = local.endMs - offsetMs
  return {
    startMs: offsetMsAt(timeZone, startMs) === offsetMs ? startMs : nextChangeMs(timeZone, startMs),
    endMs: offsetMsAt(timeZone, endMs - 1) === offsetMs ? endMs : nextChangeMs(timeZone, wallMs)
  }
}

function zonedDatePeriod(period: DatePeriod, timeZone: string, wallMs: number): Span {
  const local = utcPeriod(period, wallMs + offsetMsAt(timeZone, wallMs))
  const startMs = startOfDayMs(timeZone, local.startMs)
  const endMs = startOfDayMs(timeZone, local.endMs)
  // Clocks that go back across midnight show the old date again, but the new period has begun.
  return wallMs < endMs ? { startMs, endMs } : zonedDatePeriod(period, timeZone, endMs)
}

/** The first instant of a date, which is not midnight where the clocks skip it. */
function startOfDayMs(timeZone: string, utcMidnightMs: number): number {
  return zoned('UTC', utcMidnightMs).toPlainDate().toZonedDateTime(timeZone).epochMilliseconds
}

function offsetMsAt(timeZone: string, wallMs: number): number {
  return zoned(timeZone, wallMs).offsetNanoseconds / 1e6
}

function nextChangeMs(timeZone: string, wallMs: number): number {
  return zoned(timeZone, wallMs).getTimeZoneTransition('next')!.epochMilliseconds
}

function zoned(timeZone: string, wallMs: number): Temporal.ZonedDateTime {
  return Temporal.Instant.fromEpochMilliseconds(Math.floor(wallMs)).toZonedDateTimeISO(timeZone)
}
