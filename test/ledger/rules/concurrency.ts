import { concurrency, hold, HOUR, slidingWindow } from '../fixture.js'

export function concurrencyRules(rule) {
  rule('time does not free a slot', async (t, f) => {
    const account = f.open(concurrency(), { capacity: 1 })
    await f.reserve(account, 1)
    f.clock.advance(HOUR)
    t.hasStrict(await f.reserve(account, 1), {
      admitted: false,
      standings: [{ capacity: 1, remaining: 0, resetMs: 0 }],
      refusal: { reason: 'budget_exhausted', waitMs: 1000, onlyHolds: true }
    })
  })

  rule('a slot comes back whole, whatever amount is settled', async (t, f) => {
    const account = f.open(concurrency(), { capacity: 3 })
    for (const actual of [0, 1, 2, 500]) {
      await f.spend(account, 2, actual)
      t.hasStrict(await f.ledger.read(account), { remaining: 3, used: 0, held: 0 })
    }
  })

  rule('a charge needs a free slot and keeps none', async (t, f) => {
    const account = f.open(concurrency(), { capacity: 1 })
    t.hasStrict(await f.charge(account, 1), { admitted: true, standings: [{ remaining: 1 }] })
    t.equal((await f.reserve(account, 1)).admitted, true)
    t.equal((await f.charge(account, 1)).admitted, false)
  })

  rule('slots can be freed ahead of the settlement, once, and the other holds stay', async (t, f) => {
    const slots = f.open(concurrency(), { capacity: 1 })
    const tokens = f.open(slidingWindow())
    const admission = await f.ledger.reserve([hold(slots, 1), hold(tokens, 60)])
    f.ledger.freeSlots(admission)
    t.equal((await f.reserve(slots, 1)).admitted, true)
    t.same(await f.usedAndHeld(tokens), [0, 60])
    f.ledger.freeSlots(admission)
    await f.settle(admission, 1, 25)
    f.ledger.freeSlots(admission)
    t.same(await f.usedAndHeld(slots), [0, 1], 'the next call keeps its slot')
    t.same(await f.usedAndHeld(tokens), [25, 0])
  })
}
