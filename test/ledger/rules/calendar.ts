import { calendar, HOUR, MINUTE } from '../fixture.js'

const PERIODS = [
  ['a second', 'second', 'UTC', '2030-01-20T10:00:01Z', '2030-01-20T10:00:02Z'],
  ['a minute', 'minute', 'UTC', '2030-01-20T10:59Z', '2030-01-20T11:00Z'],
  ['a week, from Monday', 'week', 'UTC', '2030-01-21T00:00Z', '2030-01-28T00:00Z'],
  ['a month of 31 days', 'month', 'UTC', '2030-03-01T00:00Z', '2030-04-01T00:00Z'],
  ['a February', 'month', 'Europe/Berlin', '2030-02-01T00:00+01:00', '2030-03-01T00:00+01:00'],
  ['a day of 23 hours', 'day', 'Europe/Berlin', '2030-03-31T00:00+01:00', '2030-04-01T00:00+02:00'],
  ['an hour in a half-hour zone', 'hour', 'Asia/Kolkata', '2030-06-01T09:00+05:30', '2030-06-01T10:00+05:30'],
  ['a day of 25 hours', 'day', 'America/New_York', '2030-11-03T00:00-04:00', '2030-11-04T00:00-05:00'],
  ['a repeated hour', 'hour', 'America/New_York', '2030-11-03T01:00-05:00', '2030-11-03T02:00-05:00'],
  ['a leap February', 'month', 'UTC', '2032-02-01T00:00Z', '2032-03-01T00:00Z'],
  ['a leap day', 'day', 'Asia/Tokyo', '2032-02-29T00:00+09:00', '2032-03-01T00:00+09:00'],
  ['a leap year', 'year', 'UTC', '2032-01-01T00:00Z', '2033-01-01T00:00Z']
]

export function calendarRules(rule) {
  for (const [name, period, timeZone, start, end] of PERIODS) {
    rule(`usage lasts from the first to the last millisecond of ${name}`, async (t, f) => {
      const lengthMs = Date.parse(end) - Date.parse(start)
      const account = f.open(calendar(period, timeZone))
      f.clock.advance(Date.parse(start) - 1 - f.clock.wallNow())
      await f.spend(account, 100)
      f.clock.advance(1)
      t.same((await f.charge(account, 100)).standings, [{ capacity: 100, remaining: 0, resetMs: lengthMs }])
      f.clock.advance(lengthMs - 1)
      t.hasStrict(await f.reserve(account, 1), { admitted: false, refusal: { waitMs: 1 } })
      f.clock.advance(1)
      t.equal(await f.remaining(account), 100)
    })
  }

  for (const [outcome, actual, used] of [
    ['is refunded nothing there', 10, 30],
    ['puts its overage there', 85, 55]
  ]) {
    rule(`a call that settles in the next period ${outcome}`, async (t, f) => {
      const account = f.open(calendar('month'))
      f.advanceTo('2030-01-31T23:59Z')
      const admission = await f.reserve(account, 60)
      f.clock.advance(2 * MINUTE)
      t.equal(await f.remaining(account), 100, 'its estimate stays in the old period')
      await f.spend(account, 30)
      await f.reserve(account, 5)
      await f.settle(admission, actual)
      t.same(await f.usedAndHeld(account), [used, 5])
    })
  }

  rule('a longer period keeps the usage and the holds until it ends', async (t, f) => {
    const before = f.open(calendar('day'))
    await f.spend(before, 40)
    const admission = await f.reserve(before, 30)
    const account = f.reopen(before, { algorithm: calendar('month') })
    await f.spend(account, 1)
    await f.settle(admission, 9)
    f.advanceTo('2030-01-31T23:59:59.999Z')
    t.hasStrict(await f.ledger.read(account), { used: 50, held: 0, resetMs: 1 })
  })

  rule('a shorter period in another zone keeps the usage until it ends', async (t, f) => {
    const before = f.open(calendar('month'))
    await f.spend(before, 40)
    const account = f.reopen(before, { algorithm: calendar('day', 'Asia/Tokyo') })
    t.same((await f.charge(account, 10)).standings, [{ capacity: 100, remaining: 50, resetMs: 3 * HOUR }])
    f.clock.advance(3 * HOUR)
    t.equal(await f.remaining(account), 100)
  })
}
