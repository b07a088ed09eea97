import { HOUR, MINUTE, SECOND, slidingWindow } from '../fixture.js'

export function slidingWindowRules(rule) {
  /** Checks that exactly `amount` comes back, exactly `ms` from now. */
  async function returnsAfter(t, f, account, ms, amount) {
    const before = await f.remaining(account)
    f.clock.advance(ms - 1)
    t.equal(await f.remaining(account), before)
    f.clock.advance(1)
    t.equal(await f.remaining(account), before + amount)
  }

  rule('usage leaves a whole window after the end of its sub-window', async (t, f) => {
    for (const windowMs of [1, 59, 100, SECOND, 7001, MINUTE, HOUR]) {
      const widthMs = Math.ceil(windowMs / 60)
      for (const intoMs of [0, widthMs - 1]) {
        const account = f.open(slidingWindow(windowMs))
        f.clock.advance(widthMs - (f.clock.wallNow() % widthMs) + intoMs)
        await f.spend(account, 70)
        await returnsAfter(t, f, account, widthMs - intoMs + windowMs, 70)
      }
    }
  })

  rule('sub-windows leave one by one, and a wait is for as many as it takes', async (t, f) => {
    const account = f.open(slidingWindow(), { capacity: 61 })
    for (let i = 0; i <= 60; i++) {
      f.clock.advance(i === 0 ? 0 : SECOND)
      await f.spend(account, 1)
    }
    t.equal((await f.reserve(account, 1)).refusal.waitMs, SECOND)
    t.equal((await f.reserve(account, 30)).refusal.waitMs, 30 * SECOND)
    t.equal((await f.reserve(account, 61)).refusal.waitMs, 61 * SECOND)
    for (let i = 0; i <= 60; i++) await returnsAfter(t, f, account, SECOND, 1)
  })

  rule('a refund comes out of the sub-window that took the estimate', async (t, f) => {
    const account = f.open(slidingWindow())
    const admission = await f.reserve(account, 50)
    f.clock.advance(20 * SECOND)
    await f.spend(account, 30)
    await f.settle(admission, 10)
    await returnsAfter(t, f, account, 41 * SECOND, 10)
    await returnsAfter(t, f, account, 20 * SECOND, 30)
  })

  rule('an overage goes in the current sub-window', async (t, f) => {
    const account = f.open(slidingWindow())
    const admission = await f.reserve(account, 50)
    f.clock.advance(20 * SECOND)
    await f.settle(admission, 80)
    await returnsAfter(t, f, account, 41 * SECOND, 50)
    await returnsAfter(t, f, account, 20 * SECOND, 30)
  })

  rule(
    'a hold that outlives the window keeps counting, and settles in the current sub-window',
    async (t, f) => {
      for (const actual of [20, 80, 95]) {
        const account = f.open(slidingWindow())
        const admission = await f.reserve(account, 80)
        f.clock.advance(10 * MINUTE)
        t.hasStrict(await f.reserve(account, 21), { admitted: false, refusal: { onlyHolds: true } })
        await f.spend(account, 5)
        await f.settle(admission, actual)
        t.same(await f.usedAndHeld(account), [actual + 5, 0])
        await returnsAfter(t, f, account, 61 * SECOND, actual + 5)
      }
    }
  )

  rule('a wait takes open holds to be in the current sub-window', async (t, f) => {
    const account = f.open(slidingWindow())
    await f.spend(account, 30)
    await f.reserve(account, 70)
    f.clock.advance(10_400)
    t.equal((await f.reserve(account, 30)).refusal.waitMs, 50_600)
    t.hasStrict(await f.reserve(account, 31), {
      standings: [{ resetMs: 60_600 }],
      refusal: { waitMs: 60_600 }
    })
  })

  rule('a longer window keeps the usage, for longer', async (t, f) => {
    const before = f.open(slidingWindow(MINUTE))
    await f.spend(before, 70)
    const account = f.reopen(before, { algorithm: slidingWindow(HOUR) })
    await f.spend(account, 10)
    f.clock.advance(HOUR)
    t.equal(await f.remaining(account), 20)
    f.clock.advance(MINUTE)
    t.equal(await f.remaining(account), 100)
  })

  rule('a shorter window keeps the usage, for no longer than itself', async (t, f) => {
    const before = f.open(slidingWindow(24 * HOUR))
    await f.spend(before, 70)
    const account = f.reopen(before, { algorithm: slidingWindow(MINUTE) })
    await f.spend(account, 10)
    await returnsAfter(t, f, account, 61 * SECOND, 80)
  })
}
