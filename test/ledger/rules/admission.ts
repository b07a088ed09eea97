import { ALGORITHMS, concurrency, hold, METERED, slidingWindow, tokenBucket } from '../fixture.js'

export function admissionRules(rule) {
  rule.forEach(ALGORITHMS, 'an amount fits when it is at most what remains', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    const first = await f.reserve(account, 60)
    t.hasStrict(first, { admitted: true, standings: [{ capacity: 100, remaining: 40 }] })
    t.equal(first.refusal, undefined)
    t.hasStrict(await f.reserve(account, 41), {
      admitted: false,
      standings: [{ capacity: 100, remaining: 40 }],
      refusal: { holdIndex: 0, reason: 'budget_exhausted' }
    })
    t.hasStrict(await f.reserve(account, 40), { admitted: true, standings: [{ remaining: 0 }] })
  })

  rule.forEach(ALGORITHMS, 'zero fits only while at least 1 remains', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.reserve(account, 99)
    t.equal((await f.reserve(account, 0)).admitted, true)
    await f.reserve(account, 1)
    t.equal((await f.reserve(account, 0)).admitted, false)
  })

  rule.forEach(ALGORITHMS, 'an amount above the capacity can never fit', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    const never = { holdIndex: 0, reason: 'budget_exhausted', waitMs: Infinity, onlyHolds: false }
    t.same((await f.reserve(account, 999_999_999)).refusal, never)
    t.same((await f.reserve({ ...account, capacity: 0 }, 0)).refusal, never)
    t.equal((await f.reserve(account, 100)).admitted, true)
  })

  rule.forEach(ALGORITHMS, 'concurrent requests never overshoot', async (t, f, algorithm) => {
    const account = f.open(algorithm, { capacity: 1000 })
    const admissions = await Promise.all(Array.from({ length: 200 }, () => f.reserve(account, 100)))
    t.equal(admissions.filter(({ admitted }) => admitted).length, 10)
    t.same(await f.usedAndHeld(account), [0, 1000])
  })

  rule.forEach(
    ALGORITHMS,
    'a refusal by one budget takes nothing from any other',
    async (t, f, algorithm) => {
      const roomy = ALGORITHMS.map((other) => f.open(other))
      const tight = f.open(algorithm, { capacity: 10 })
      for (const accounts of [
        [tight, ...roomy],
        [...roomy, tight]
      ]) {
        const holds = accounts.map((account) => hold(account, 20))
        for (const denial of [await f.ledger.reserve(holds), await f.ledger.charge(holds)]) {
          t.hasStrict(denial, { admitted: false, refusal: { holdIndex: accounts.indexOf(tight) } })
          t.same(
            denial.standings,
            accounts.map(({ capacity }) => ({ capacity, remaining: capacity, resetMs: 0 }))
          )
        }
      }
      for (const account of roomy) t.same(await f.usedAndHeld(account), [0, 0])
    }
  )

  rule('an admission holds in every budget, with standings in the order of the holds', async (t, f) => {
    const holds = ALGORITHMS.map((algorithm, i) => hold({ ...f.open(algorithm), key: `key-${i}` }, i + 1))
    const admission = await f.ledger.reserve(holds)
    t.same(
      admission.standings.map(({ remaining }) => remaining),
      [99, 98, 97, 96]
    )
    t.ok(admission.holds.length === 4 && admission.holds.every((each, i) => each.budget === holds[i].budget))
    await f.settle(admission, 10, 20, 30, 40)
    t.same(await Promise.all(holds.map(f.remaining)), [90, 80, 70, 100])
  })

  rule('every key has its own share, whatever it is made of', async (t, f) => {
    const account = f.open(slidingWindow())
    const keys = ['', 'a', 'A', 'a ', '{a}', 'a:b', '__proto__', 'é', '\0', '🔑', 'x'.repeat(256)]
    for (const key of keys) t.equal((await f.reserve({ ...account, key }, 100)).admitted, true)
    for (const key of keys) t.equal((await f.reserve({ ...account, key }, 1)).admitted, false)
  })

  rule('the refusal is the one with the longest wait, and the first on a tie', async (t, f) => {
    const accounts = [10, 1, 1, 5].map((rate) => f.open(tokenBucket(rate)))
    for (const account of accounts) await f.charge(account, 100)
    const { refusal } = await f.ledger.reserve(accounts.map((account) => hold(account, 10)))
    t.same(refusal, { holdIndex: 1, reason: 'budget_exhausted', waitMs: 10_000, onlyHolds: false })
  })

  rule.forEach(METERED, 'a refusal says whether only open holds are in the way', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.spend(account, 30)
    await f.reserve(account, 60)
    t.equal((await f.reserve(account, 70)).refusal.onlyHolds, true)
    t.equal((await f.reserve(account, 71)).refusal.onlyHolds, false)
  })

  rule('only holds are in the way when that is so for every refused hold', async (t, f) => {
    const slots = f.open(concurrency(), { capacity: 1 })
    const spent = f.open(tokenBucket(1000))
    await f.reserve(slots, 1)
    await f.charge(spent, 100)
    const { refusal } = await f.ledger.reserve([hold(spent, 10), hold(slots, 1)])
    t.same(refusal, { holdIndex: 1, reason: 'budget_exhausted', waitMs: 1000, onlyHolds: false })
  })

  rule.forEach(METERED, 'a caller that waits as told is let in, and no sooner', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.spend(account, 50)
    f.clock.advance(1234)
    await f.spend(account, 50)
    const { waitMs } = (await f.reserve(account, 30)).refusal
    f.clock.advance(waitMs - 1)
    t.hasStrict(await f.reserve(account, 30), { admitted: false, refusal: { waitMs: 1 } })
    f.clock.advance(1)
    t.equal((await f.reserve(account, 30)).admitted, true)
  })

  rule.forEach(METERED, 'the whole capacity is back at the reset, and no sooner', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.charge(account, 50)
    f.clock.advance(1500)
    const [{ resetMs }] = (await f.charge(account, 20)).standings
    f.clock.advance(resetMs - 1)
    t.ok((await f.remaining(account)) < 100)
    f.clock.advance(1)
    t.hasStrict(await f.ledger.read(account), { remaining: 100, resetMs: 0, used: 0 })
  })

  rule.forEach(METERED, 'a charge is final and leaves nothing open', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    t.hasStrict(await f.charge(account, 60), { admitted: true, standings: [{ remaining: 40 }] })
    t.hasStrict(await f.charge(account, 41), { admitted: false, refusal: { onlyHolds: false } })
    t.same(await f.usedAndHeld(account), [60, 0])
    t.equal(account.budget.openReservations, 0)
  })
}
