import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import { calendar, concurrency, HOUR, slidingWindow, specOf, tokenBucket } from './fixture.js'
import { referenceLedger } from './reference-ledger.js'

const BUDGETS = 3
const KEYS = ['a', 'b', 'c']

const upTo = (max) => fc.integer({ min: 0, max })
const amount = fc.oneof({ arbitrary: upTo(40), weight: 5 }, { arbitrary: upTo(160), weight: 1 })
const cap = fc.constantFrom(1000, 1000, 1, 2, 4)

// Every window's sub-windows divide an hour, and each rate per millisecond is exact in binary, so that the
// answers can be compared exactly.
const budget = fc.record({
  algorithm: fc.oneof(
    fc.constantFrom(50, 950, 6000, 60_000).map((windowMs) => slidingWindow(windowMs)),
    fc.constantFrom(0.9765625, 15.625, 125).map((rate) => tokenBucket(rate)),
    fc.constantFrom('second', 'minute').map((period) => calendar(period)),
    fc.constant(concurrency())
  ),
  maxKeys: cap,
  maxReservations: cap
})

const accountFields = {
  budget: upTo(BUDGETS - 1),
  key: fc.constantFrom('a', ...KEYS),
  capacity: fc.constantFrom(100, 100, 100, 60)
}
const account = fc.record(accountFields)
const holds = fc.uniqueArray(
  fc.record({
    ...accountFields,
    amount,
    enforcement: fc.constantFrom('hard', 'hard', 'hard', 'soft', 'shadow')
  }),
  { minLength: 1, maxLength: BUDGETS, selector: (hold) => hold.budget }
)
const override = fc.option(fc.record({ capacity: upTo(200), ttlMs: fc.integer({ min: 1, max: 20_000 }) }), {
  nil: undefined
})
const step = (weight, name, fields) => ({
  weight,
  arbitrary: fc.record({ name: fc.constant(name), ...fields })
})

const steps = fc.array(
  fc.oneof(
    step(8, 'reserve', { holds }),
    step(2, 'charge', { holds }),
    step(1, 'unheld', { holds }),
    step(8, 'settle', { age: upTo(4), amounts: fc.tuple(amount, amount, amount) }),
    step(1, 'freeSlots', { age: upTo(4) }),
    step(1, 'setUsage', { account, argument: fc.oneof(fc.constant(0), amount) }),
    step(1, 'setOverride', { account, argument: override }),
    step(6, 'advance', {
      ms: fc.oneof(upTo(40), upTo(1500), upTo(8000), fc.constantFrom(1000, 30_000, 60_000))
    })
  ),
  { maxLength: 80, size: 'max' }
)

/** Applies steps to one ledger, and says what it answered in plain data. */
function driver(ledger, specs) {
  const budgets = specs.map((spec) => ledger.open(spec))
  const own = (account) => ({ ...account, budget: budgets[account.budget] })
  const reservations = []

  async function decide(verb, holds) {
    const answer = await ledger[verb](holds.map(own))
    if (answer.admitted && verb === 'reserve') reservations.unshift(answer)
    const { admitted, standings, refusal } = answer
    return { admitted, standings: standings.map((standing) => ({ ...standing })), refusal: { ...refusal } }
  }

  return {
    async apply({ name, holds, age, amounts, account, argument }) {
      if (name === 'reserve' || name === 'charge') return decide(name, holds)
      const reservation = reservations[age]
      if (name === 'unheld') reservations.unshift(ledger.unheld(holds.map(own)))
      else if (account) await ledger[name](own(account), argument)
      else if (reservation) ledger[name](reservation, amounts?.slice(0, reservation.holds.length))
    },
    async readAll() {
      const accounts = budgets.flatMap((budget) => KEYS.map((key) => ({ budget, key, capacity: 100 })))
      const states = await Promise.all(accounts.map((account) => ledger.read(account)))
      return states.map((state) => ({ ...state, override: { ...state.override } }))
    }
  }
}

/** Random calls get the same answers from a ledger as from the reference. */
export function matchesReference(t, openLedger, { numRuns = 200, seed = 20300115 } = {}) {
  return t.test('random calls get the same answers as from the reference ledger', async (t) => {
    const { ledger, clock } = await openLedger(t)
    let run = 0
    const property = fc.property(fc.tuple(budget, budget, budget), steps, async (budgets, steps) => {
      // Each run starts on the hour with new budgets, so that a failure shrinks and replays.
      clock.advance(HOUR - (clock.wallNow() % HOUR))
      run++
      const specs = budgets.map(({ algorithm, ...caps }, i) => specOf(`model-${run}-${i}`, algorithm, caps))
      const [actual, expected] = [driver(ledger, specs), driver(referenceLedger(clock), specs)]
      const compareAccounts = async () => assert.deepEqual(await actual.readAll(), await expected.readAll())
      for (const step of steps) {
        if (step.name === 'advance') {
          // Before the clock moves, so that a shared store has caught up; not after, so that calls meet stale state.
          await compareAccounts()
          clock.advance(step.ms)
        } else assert.deepEqual(await actual.apply(step), await expected.apply(step))
      }
      await compareAccounts()
    })
    await t.resolves(fc.assert(property, { numRuns, seed, includeErrorInReport: true }))
  })
}
