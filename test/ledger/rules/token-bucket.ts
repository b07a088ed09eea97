import { HOUR, SECOND, tokenBucket } from '../fixture.js'

export function tokenBucketRules(rule) {
  rule('a bucket starts full and refills, in fractions, up to its capacity', async (t, f) => {
    const account = f.open(tokenBucket(10))
    t.same((await f.charge(account, 100)).standings, [{ capacity: 100, remaining: 0, resetMs: 10_000 }])
    f.clock.advance(250)
    t.equal(await f.remaining(account), 2.5)
    f.clock.advance(HOUR)
    t.same((await f.charge(account, 1)).standings, [{ capacity: 100, remaining: 99, resetMs: 100 }])
  })

  rule('being asked often does not slow the refill', async (t, f) => {
    const account = f.open(tokenBucket(1), { capacity: 1 })
    await f.charge(account, 1)
    for (let waitMs = 1000; waitMs > 0; waitMs -= 20) {
      t.equal((await f.charge(account, 1)).refusal.waitMs, waitMs)
      f.clock.advance(20)
    }
    t.equal((await f.charge(account, 1)).admitted, true)
  })

  rule('a wait is rounded up to a whole millisecond', async (t, f) => {
    const account = f.open(tokenBucket(3))
    await f.charge(account, 100)
    t.equal((await f.charge(account, 1)).refusal.waitMs, 334)
  })

  rule('a debt is paid off before anything fits', async (t, f) => {
    const account = f.open(tokenBucket(10))
    await f.spend(account, 50, 300)
    t.hasStrict(await f.reserve(account, 10), {
      standings: [{ resetMs: 30_000 }],
      refusal: { waitMs: 21_000 }
    })
    f.clock.advance(21 * SECOND)
    t.equal((await f.reserve(account, 10)).admitted, true)
  })

  rule('a refund never overfills', async (t, f) => {
    const account = f.open(tokenBucket(10))
    const admission = await f.reserve(account, 80)
    f.clock.advance(6 * SECOND)
    await f.settle(admission, 0)
    t.same((await f.charge(account, 30)).standings, [{ capacity: 100, remaining: 70, resetMs: 3000 }])
  })

  rule('time spent full does not pay for a later overage', async (t, f) => {
    const account = f.open(tokenBucket(10))
    const admission = await f.reserve(account, 10)
    f.clock.advance(HOUR)
    await f.settle(admission, 50)
    t.equal(await f.remaining(account), 60)
  })

  rule('another rate keeps what is owed, and refills at that rate', async (t, f) => {
    const before = f.open(tokenBucket(10))
    await f.charge(before, 90)
    const account = f.reopen(before, { algorithm: tokenBucket(1) })
    await f.charge(account, 10)
    f.clock.advance(20 * SECOND)
    t.equal(await f.remaining(account), 20)
  })
}
