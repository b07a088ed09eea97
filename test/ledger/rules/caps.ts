import { ALGORITHMS, DAY, hold, METERED, slidingWindow } from '../fixture.js'

const KEY_CAP = { holdIndex: 0, reason: 'key_capacity', waitMs: 1000, onlyHolds: false }
const RESERVATION_CAP = { holdIndex: 0, reason: 'reservation_capacity', waitMs: 1000, onlyHolds: true }

const accountsOf = (account) => ['a', 'b', 'c'].map((key) => ({ ...account, key }))

export function capRules(rule) {
  rule.forEach(ALGORITHMS, 'a full table refuses new keys and serves its own', async (t, f, algorithm) => {
    const [a, b, c] = accountsOf(f.open(algorithm, { maxKeys: 2 }))
    await f.reserve(a, 10)
    await f.reserve(b, 0)
    t.same((await f.reserve(c, 10)).refusal, KEY_CAP)
    t.same((await f.charge(c, 10)).refusal, KEY_CAP)
    t.equal((await f.reserve(a, 10)).admitted, true)
    t.equal(a.budget.activeKeys, 2)
    t.equal(a.budget.openReservations, 3)
  })

  rule.forEach(ALGORITHMS, 'a key with no usage and no hold does not count', async (t, f, algorithm) => {
    const [a, b, c] = accountsOf(f.open(algorithm, { maxKeys: 1 }))
    await f.spend(a, 10, 0)
    await f.charge(b, 0)
    await f.ledger.read(b)
    await f.ledger.setOverride(b, { capacity: 5, ttlMs: DAY })
    t.equal((await f.reserve(c, 10)).admitted, true)
    t.same((await f.reserve(a, 10)).refusal, KEY_CAP)
  })

  rule.forEach(ALGORITHMS, 'a denied request creates no key', async (t, f, algorithm) => {
    const [a, b, c] = accountsOf(f.open(algorithm, { maxKeys: 1 }))
    await f.reserve(a, 101)
    await f.ledger.reserve([hold(b, 1), hold(f.open(algorithm), 101)])
    t.equal((await f.reserve(c, 10)).admitted, true)
  })

  rule.forEach(METERED, 'a key makes way the moment that its usage has left', async (t, f, algorithm) => {
    const [a, b] = accountsOf(f.open(algorithm, { maxKeys: 1 }))
    await f.spend(a, 90, 10)
    f.clock.advance(300)
    await f.spend(a, 90, 10)
    f.clock.advance((await f.ledger.read(a)).resetMs - 1)
    t.same((await f.reserve(b, 10)).refusal, KEY_CAP)
    f.clock.advance(1)
    t.equal((await f.reserve(b, 10)).admitted, true)
  })

  rule.forEach(METERED, 'a key makes way when it is reset', async (t, f, algorithm) => {
    const [a, b] = accountsOf(f.open(algorithm, { maxKeys: 1 }))
    await f.spend(a, 90)
    await f.ledger.setUsage(a, 0)
    t.equal((await f.reserve(b, 10)).admitted, true)
  })

  rule.forEach(ALGORITHMS, 'an open hold keeps its key, however old', async (t, f, algorithm) => {
    const [a, b] = accountsOf(f.open(algorithm, { maxKeys: 1 }))
    const admission = await f.reserve(a, 10)
    f.clock.advance(2 * DAY)
    t.same((await f.reserve(b, 10)).refusal, KEY_CAP)
    await f.settle(admission, 0)
    t.equal((await f.reserve(b, 10)).admitted, true)
  })

  rule.forEach(ALGORITHMS, 'open reservations are capped across keys', async (t, f, algorithm) => {
    const [a, b, c] = accountsOf(f.open(algorithm, { maxReservations: 2 }))
    const admission = await f.reserve(a, 1)
    await f.reserve(b, 1)
    t.same((await f.reserve(c, 1)).refusal, RESERVATION_CAP)
    t.same((await f.reserve(a, 1)).refusal, RESERVATION_CAP)
    t.equal((await f.charge(a, 1)).admitted, true, 'a charge opens none')
    await f.settle(admission, 1)
    t.equal((await f.reserve(c, 1)).admitted, true)
  })

  for (const [cap, reason] of [
    ['maxKeys', 'key_capacity'],
    ['maxReservations', 'reservation_capacity']
  ]) {
    rule(`${cap} denies a soft hold and waives a shadow one`, async (t, f) => {
      const [a, b] = accountsOf(f.open(slidingWindow(), { [cap]: 1 }))
      await f.reserve(a, 1)
      t.hasStrict(await f.ledger.reserve([hold(b, 1, 'soft')]), { admitted: false, refusal: { reason } })
      const waived = await f.ledger.reserve([hold(b, 1, 'shadow')])
      t.hasStrict(waived, { admitted: true, refusal: { reason } })
      await f.settle(waived, 50)
      t.equal(await f.remaining(b), 100)
    })

    rule(`reopening with a higher ${cap} makes room`, async (t, f) => {
      const [a, b] = accountsOf(f.open(slidingWindow(), { [cap]: 1 }))
      await f.reserve(a, 1)
      t.equal((await f.reserve(f.reopen(b, { [cap]: 2 }), 1)).admitted, true)
    })
  }

  rule('a full table loses no usage that was let in unheld', async (t, f) => {
    const [a, b] = accountsOf(f.open(slidingWindow(), { maxKeys: 1 }))
    await f.spend(a, 1)
    await f.settle(f.ledger.unheld([hold(b, 10)]), 40)
    t.equal(await f.remaining(b), 60)
  })
}
