import { ALGORITHMS, calendar, concurrency, DAY, METERED, MINUTE, slidingWindow } from '../fixture.js'

export function accountRules(rule) {
  rule.forEach(ALGORITHMS, 'an unseen account reads as whole', async (t, f, algorithm) => {
    const state = await f.ledger.read(f.open(algorithm))
    t.hasStrict(state, { capacity: 100, remaining: 100, resetMs: 0, used: 0, held: 0 })
    t.equal(state.override, undefined)
  })

  rule.forEach(METERED, 'opening an identity again keeps its usage and holds', async (t, f, algorithm) => {
    const before = f.open(algorithm)
    await f.spend(before, 20)
    const admission = await f.reserve(before, 50)
    const account = f.reopen(before, { maxKeys: 7 })
    t.equal(account.budget.spec.maxKeys, 7)
    t.same(await f.usedAndHeld(account), [20, 50])
    await f.settle(admission, 5)
    t.same(await f.usedAndHeld(account), [25, 0])
  })

  rule('another id, unit or algorithm is another budget', async (t, f) => {
    const account = f.open(slidingWindow())
    await f.spend(account, 100)
    for (const change of [{ id: 'other' }, { unit: 'usd' }, { algorithm: calendar() }]) {
      t.equal(await f.remaining(f.reopen(account, change)), 100)
    }
    t.equal(await f.remaining(account), 0)
  })

  rule.forEach(METERED, 'another capacity keeps the usage', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.spend(account, 80)
    t.equal(await f.remaining({ ...account, capacity: 500 }), 420)
    t.equal(await f.remaining({ ...account, capacity: 50 }), -30)
  })

  rule.forEach(METERED, 'usage can be set, and leaves like any other', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.ledger.setUsage(account, 130)
    t.equal(await f.remaining(account), -30)
    await f.ledger.setUsage(account, 45)
    t.same(await f.usedAndHeld(account), [45, 0])
    f.clock.advance(2 * DAY)
    t.equal(await f.remaining(account), 100)
  })

  rule.forEach(METERED, 'a reset with calls in flight leaves no negative usage', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.spend(account, 20)
    const [cancelled, served] = [await f.reserve(account, 50), await f.reserve(account, 30)]
    await f.ledger.setUsage(account, 0)
    t.hasStrict(await f.ledger.read(account), { used: 0, held: 80, remaining: 20 })
    await f.settle(cancelled, 0)
    await f.settle(served, 12)
    t.hasStrict(await f.ledger.read(account), { used: 12, held: 0, remaining: 88 })
  })

  rule('concurrency has no usage to set', async (t, f) => {
    const account = f.open(concurrency())
    await f.reserve(account, 2)
    await f.ledger.setUsage(account, 50)
    t.same(await f.usedAndHeld(account), [0, 2])
  })

  rule.forEach(ALGORITHMS, 'an override sets the capacity of one key for a time', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.ledger.setOverride(account, { capacity: 500, ttlMs: MINUTE })
    t.equal(await f.remaining({ ...account, key: 'grace' }), 100)
    f.clock.advance(MINUTE - 1)
    t.hasStrict(await f.reserve(account, 300), {
      admitted: true,
      standings: [{ capacity: 500, remaining: 200 }]
    })
    t.same((await f.ledger.read(account)).override, { capacity: 500, expiresInMs: 1 })
    f.clock.advance(1)
    const state = await f.ledger.read(account)
    t.equal(state.override, undefined)
    t.hasStrict(state, { capacity: 100, held: 300 })
    t.equal((await f.reserve(account, 1)).admitted, false)
  })

  rule('an override can be replaced and removed, and outlives usage and resets', async (t, f) => {
    const account = f.open(slidingWindow())
    await f.ledger.setOverride(account, { capacity: 500, ttlMs: MINUTE })
    await f.spend(account, 10)
    await f.ledger.setOverride(account, { capacity: 0, ttlMs: DAY })
    f.clock.advance(5 * MINUTE)
    await f.ledger.setUsage(account, 0)
    t.equal((await f.reserve(account, 1)).admitted, false)
    await f.ledger.setOverride(account, undefined)
    t.equal((await f.ledger.read(account)).override, undefined)
    t.equal((await f.reserve(account, 100)).admitted, true)
  })

  const waysToGainRoom = {
    'a refund': [slidingWindow(), (f, _account, admission) => f.ledger.settle(admission, [10])],
    'a settled slot': [concurrency(), (f, _account, admission) => f.ledger.settle(admission, [50])],
    'a freed slot': [concurrency(), (f, _account, admission) => f.ledger.freeSlots(admission)],
    'a reset': [slidingWindow(), (f, account) => f.ledger.setUsage(account, 0)],
    'an override': [
      slidingWindow(),
      (f, account) => f.ledger.setOverride(account, { capacity: 200, ttlMs: DAY })
    ]
  }
  for (const [cause, [algorithm, gainRoom]] of Object.entries(waysToGainRoom)) {
    rule(`a watcher hears of ${cause} and finds the room, until it stops`, async (t, f) => {
      const account = f.open(algorithm)
      await f.spend(account, 40)
      const admission = await f.reserve(account, 50)
      const before = await f.remaining(account)
      f.ledger.watch(account, () => t.fail('a stopped watcher was called'))()
      const stops = []
      const heard = [1, 2].map(
        () =>
          new Promise((resolve) => stops.push(f.ledger.watch(account, () => resolve(f.remaining(account)))))
      )
      await gainRoom(f, account, admission)
      for (const remaining of await Promise.all(heard)) t.ok(remaining > before)
      for (const stop of stops) stop()
    })
  }
}
