import { ALGORITHMS, calendar, concurrency, hold, METERED } from '../fixture.js'

export function settlementRules(rule) {
  rule.forEach(METERED, 'a settlement swaps the hold for the real amount', async (t, f, algorithm) => {
    for (const actual of [0, 25, 60, 90]) {
      const account = f.open(algorithm)
      const admission = await f.reserve(account, 60)
      t.same(await f.usedAndHeld(account), [0, 60])
      await f.settle(admission, actual)
      t.hasStrict(await f.ledger.read(account), { used: actual, held: 0, remaining: 100 - actual })
    }
  })

  rule.forEach(METERED, 'an overage goes into debt', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    await f.spend(account, 0, 250)
    t.hasStrict(await f.reserve(account, 0), { admitted: false, standings: [{ remaining: -150 }] })
  })

  rule.forEach(ALGORITHMS, 'the very next call sees a settlement', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    const admission = await f.reserve(account, 100)
    t.equal(f.ledger.settle(admission, [0]), undefined)
    t.equal((await f.reserve(account, 100)).admitted, true)
  })

  rule.forEach(METERED, 'a second settlement changes nothing', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    const admission = await f.reserve(account, 30)
    await f.reserve(account, 40)
    f.ledger.settle(admission, [10])
    await f.settle(admission, 0)
    await f.settle(admission, 50)
    t.same(await f.usedAndHeld(account), [10, 40])
    t.equal(account.budget.openReservations, 1)
  })

  rule.forEach(METERED, 'an unheld reservation settles in full, once', async (t, f, algorithm) => {
    const account = f.open(algorithm)
    const slots = f.open(concurrency())
    await f.reserve(account, 40)
    await f.reserve(slots, 1)
    const reservation = f.ledger.unheld([hold(account, 30), hold(slots, 1)])
    f.ledger.freeSlots(reservation)
    t.same(await f.usedAndHeld(account), [0, 40])
    await f.settle(reservation, 120, 1)
    await f.settle(reservation, 120, 1)
    t.same(await f.usedAndHeld(account), [120, 40])
    t.same(await f.usedAndHeld(slots), [0, 1])
  })

  rule.forEach(METERED, 'the largest amounts keep their last digit', async (t, f, algorithm) => {
    const capacity = Number.MAX_SAFE_INTEGER
    const account = f.open(algorithm, { unit: 'usd', capacity })
    await f.spend(account, capacity - 2, capacity - 4)
    await f.spend(account, 1, 3)
    t.hasStrict(await f.ledger.read(account), { capacity, used: capacity - 1, remaining: 1 })
    t.equal((await f.reserve(account, 2)).admitted, false)
    t.equal((await f.reserve(account, 1)).admitted, true)
  })

  rule('a million sub-cent charges add up exactly', async (t, f) => {
    const account = f.open(calendar('month'), { unit: 'usd', capacity: 5_000_000e9 })
    let total = 4_000_000_000_000_001n
    await f.charge(account, Number(total))
    for (let batch = 0; batch < 1000; batch++) {
      const amounts = Array.from({ length: 1000 }, (_, i) => 1 + (((batch * 1000 + i) * 7919) % 9_999_999))
      await Promise.all(amounts.map((amount) => f.ledger.charge([hold(account, amount)])))
      for (const amount of amounts) total += BigInt(amount)
    }
    t.equal(BigInt((await f.ledger.read(account)).used), total)
  })

  rule('closing resolves with holds still open', async (t, f) => {
    const account = f.open(calendar())
    await f.reserve(account, 10)
    f.ledger.settle(await f.reserve(account, 10), [5])
    await t.resolves(f.ledger.close(5000))
  })
}
