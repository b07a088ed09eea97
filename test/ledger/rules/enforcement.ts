import { hold, slidingWindow } from '../fixture.js'

export function enforcementRules(rule) {
  const three = (f) => [f.open(slidingWindow()), f.open(slidingWindow()), f.open(slidingWindow())]

  for (const enforcement of ['soft', 'shadow']) {
    rule(`${enforcement} holds that fit are taken and settled`, async (t, f) => {
      const account = f.open(slidingWindow())
      const admission = await f.ledger.reserve([hold(account, 60, enforcement)])
      t.equal(admission.refusal, undefined)
      t.same(await f.usedAndHeld(account), [0, 60])
      await f.settle(admission, 25)
      t.same(await f.usedAndHeld(account), [25, 0])
    })

    rule(`${enforcement} holds are waived together and settle to nothing`, async (t, f) => {
      const [a, b, c] = three(f)
      const holds = [hold(a, 10, enforcement), hold(b, 10), hold(c, 101, enforcement)]
      const admission = await f.ledger.reserve(holds)
      t.hasStrict(admission, {
        admitted: true,
        standings: [{ remaining: 100 }, { remaining: 90 }, { remaining: 100 }],
        refusal: { holdIndex: 2, reason: 'budget_exhausted' }
      })
      await f.settle(admission, 7, 8, 9)
      t.same(await Promise.all(holds.map(f.remaining)), [100, 92, 100])
      t.hasStrict(await f.ledger.charge(holds), { admitted: true, refusal: { holdIndex: 2 } })
      t.same(await Promise.all(holds.map(f.remaining)), [100, 82, 100])
    })

    rule(`a denial names a hold that denies, not a ${enforcement} one with a longer wait`, async (t, f) => {
      const [a, b, c] = three(f)
      await f.reserve(c, 100)
      const denial = await f.ledger.reserve([hold(a, 10, enforcement), hold(b, 101, enforcement), hold(c, 1)])
      t.hasStrict(denial, { admitted: false, refusal: { holdIndex: 2, onlyHolds: true } })
      t.equal(await f.remaining(a), 100)
    })
  }
}
