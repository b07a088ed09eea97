import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { periodAround } from '../../lib/ledger/calendar.js'

// prettier-ignore
const PERIODS = [
  ['a week across the new year', 'week', 'UTC', '2029-12-31T00:00Z', '2030-01-07T00:00Z'],
  ['December', 'month', 'UTC', '2030-12-01T00:00Z', '2031-01-01T00:00Z'],
  ['the February of a century', 'month', 'UTC', '2100-02-01T00:00Z', '2100-03-01T00:00Z'],
  ['a year ahead of UTC', 'year', 'Pacific/Kiritimati', '2024-01-01T00:00+14:00', '2025-01-01T00:00+14:00'],
  ['a week with a gap', 'week', 'Europe/Berlin', '2024-03-25T00:00+01:00', '2024-04-01T00:00+02:00'],
  ['the hour before a gap', 'hour', 'Europe/Berlin', '2024-03-31T01:00+01:00', '2024-03-31T03:00+02:00'],
  ['an hour that will repeat', 'hour', 'Europe/Berlin', '2024-10-27T02:00+02:00', '2024-10-27T02:00+01:00'],
  ['a day with no midnight', 'day', 'America/Santiago', '2024-09-08T01:00-03:00', '2024-09-09T00:00-03:00'],
  ['a day with two midnights', 'day', 'America/Havana', '2024-11-03T00:00-04:00', '2024-11-04T00:00-05:00'],
  ['a day that steps back over midnight', 'day', 'America/St_Johns', '2006-10-29T00:00-02:30', '2006-10-30T00:00-03:30'],
  ['the day before a skipped day', 'day', 'Pacific/Apia', '2011-12-29T00:00-10:00', '2011-12-31T00:00+14:00'],
  ['an hour in a quarter-hour zone', 'hour', 'Asia/Kathmandu', '2024-05-01T09:00+05:45', '2024-05-01T10:00+05:45'],
  ['an hour that starts in a gap', 'hour', 'Australia/Lord_Howe', '2024-10-06T02:30+11:00', '2024-10-06T03:00+11:00'],
  ['an hour that ends in a gap', 'hour', 'Pacific/Chatham', '2024-09-29T02:00+12:45', '2024-09-29T02:45+12:45']
]

for (const [name, period, timeZone, start, end] of PERIODS) {
  t.test(`${name} is one period, and its neighbours touch it`, async (t) => {
    const [startMs, endMs] = [Date.parse(start), Date.parse(end)]
    for (const wallMs of [startMs, startMs + 600_000, (startMs + endMs) / 2, endMs - 1]) {
      t.same(periodAround(period, timeZone, wallMs), { startMs, endMs })
    }
    t.equal(periodAround(period, timeZone, startMs - 1).endMs, startMs)
    t.equal(periodAround(period, timeZone, endMs).startMs, endMs)
  })
}

t.test('in any zone, a period holds its instant and starts where the local date turns', async (t) => {
  const property = fc.property(
    fc.constantFrom('UTC', ...Intl.supportedValuesOf('timeZone')),
    fc.constantFrom(['day', 'day'], ['week', 'weekday'], ['month', 'month'], ['year', 'year']),
    fc.integer({ min: Date.UTC(2020, 0), max: Date.UTC(2040, 0) }),
    async (timeZone, [period, field], wallMs) => {
      const { startMs, endMs } = periodAround(period, timeZone, wallMs)
      assert.ok(startMs <= wallMs && wallMs < endMs)
      const { format } = new Intl.DateTimeFormat('en', {
        timeZone,
        [field]: period === 'week' ? 'short' : 'numeric'
      })
      const labels = [startMs - 1, startMs, endMs - 1, endMs].map((ms) => format(ms))
      if (period === 'week') return assert.deepEqual(labels, ['Sun', 'Mon', 'Sun', 'Mon'])
      assert.deepEqual(
        labels.map((label) => label === format(wallMs)),
        [false, true, true, false]
      )
    }
  )
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 300 }))
})

t.test('an unknown time zone is an error', async (t) => {
  t.throws(() => periodAround('day', 'Mars/Olympus', 0), RangeError)
})
