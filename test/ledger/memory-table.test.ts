// What only large tables show: rows that move as others come and go, and cleaning in steps.
import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { manualClock } from '../support/clock.js'
import { DAY, fixture, hold, HOUR, METERED, MINUTE, SECOND, slidingWindow, tokenBucket } from './fixture.js'

function memory(clock = manualClock()) {
  return fixture({ ledger: new MemoryLedger(clock), clock })
}

function fill({ ledger }, account, count, prefix = 'key') {
  for (let i = 0; i < count; i++) ledger.charge([hold({ ...account, key: `${prefix}-${i}` }, 10)])
}

t.test('thousands of keys keep their own usage and holds while others come and go', async (t) => {
  const wave = fc.record({
    from: fc.nat(5000),
    count: fc.nat(3000),
    actual: fc.constantFrom(0, 3, 9, undefined),
    thenMs: fc.constantFrom(0, SECOND, 20 * SECOND, 45 * SECOND, 70 * SECOND)
  })
  const property = fc.property(fc.array(wave, { minLength: 6, maxLength: 10 }), async (waves) => {
    const { ledger, clock, open } = memory()
    const account = open(slidingWindow(), { capacity: 1000 })
    const at = (i) => ({ ...account, key: `key-${i}` })
    let usage = []
    let held = []
    for (const { from, count, actual, thenMs } of waves) {
      const admissions = Array.from({ length: count }, (_, i) => ledger.reserve([hold(at(from + i), 5)]))
      for (const admission of held) ledger.settle(admission, [0])
      held = actual === undefined ? admissions : []
      if (actual !== undefined) for (const admission of admissions) ledger.settle(admission, [actual])
      usage.push({ from, count, actual: actual ?? 0, leavesAt: clock.now() + 61 * SECOND })
      clock.advance(thenMs + SECOND)
      usage = usage.filter(({ leavesAt }) => leavesAt > clock.now())

      let liveKeys = 0
      for (let i = 0; i < 8000; i++) {
        const covers = ({ from, count }) => i >= from && i < from + count
        const used = usage.filter(covers).reduce((sum, { actual }) => sum + actual, 0)
        const expected = used + (held.length > 0 && covers({ from, count }) ? 5 : 0)
        assert.equal(1000 - ledger.read(at(i)).remaining, expected)
        if (expected > 0) liveKeys++
      }
      // Each look at the figure sweeps a little, and usage may have left in this very millisecond.
      assert.equal(Math.min(...Array.from({ length: 10 }, () => account.budget.activeKeys)), liveKeys)
    }
  })
  await t.resolves(fc.assert(property, { seed: 7, numRuns: 25 }))
})

for (const algorithm of METERED) {
  t.test(`idle keys go with no traffic, in steps, on one timer (${algorithm.kind})`, async (t) => {
    const clock = manualClock()
    let steps = 0
    const after = (ms, callback) => clock.after(ms, () => (steps++, callback()))
    const f = memory({ ...clock, after })
    const account = f.open(algorithm)
    fill(f, account, 50_000)
    t.equal(account.budget.activeKeys, 50_000)
    t.equal(clock.pendingTimers(), 1)
    clock.advance(DAY)
    t.ok(steps >= 25, 'a step drops at most 2,000 keys')
    t.equal(clock.pendingTimers(), 0)
    t.equal(account.budget.activeKeys, 0)
  })
}

t.test('a full table finds its one idle key among many live ones', async (t) => {
  const f = memory()
  const account = f.open(tokenBucket(1), { maxKeys: 20_001 })
  fill(f, account, 10_000, 'before')
  await f.charge(account, 1)
  fill(f, account, 10_000, 'after')
  f.clock.advance(999)
  t.equal((await f.reserve({ ...account, key: 'new' }, 1)).refusal.reason, 'key_capacity')
  f.clock.advance(1)
  t.equal((await f.reserve({ ...account, key: 'new' }, 1)).admitted, true)
})

t.test('keys that take the places of swept ones are swept too', async (t) => {
  const f = memory()
  const account = f.open(tokenBucket(1))
  const holdOpen = (count, prefix) => {
    for (let i = 0; i < count; i++) f.ledger.reserve([hold({ ...account, key: `${prefix}-${i}` }, 1)])
  }
  holdOpen(8000, 'first')
  fill(f, account, 2000, 'early')
  f.clock.advance(5 * SECOND)
  fill(f, account, 2000, 'late')
  f.clock.advance(MINUTE)
  holdOpen(3500, 'second')
  fill(f, account, 300)
  f.clock.advance(MINUTE)
  t.equal(account.budget.activeKeys, 11_500)
})

t.test('a key keeps its older sub-windows when its neighbours are swept', async (t) => {
  const f = memory()
  const account = f.open(slidingWindow())
  fill(f, account, 1000, 'swept')
  for (let round = 0; round < 3; round++) {
    f.clock.advance(10 * SECOND)
    fill(f, account, 1000)
  }
  f.clock.advance(31 * SECOND)
  for (const expected of [80, 90, 100]) {
    f.clock.advance(10 * SECOND)
    const remaining = Array.from({ length: 1000 }, (_, i) => f.remaining({ ...account, key: `key-${i}` }))
    t.same([...new Set(await Promise.all(remaining))], [expected])
  }
})

t.test('a shorter window frees the keys that it no longer covers', async (t) => {
  const f = memory()
  const before = f.open(slidingWindow(DAY))
  fill(f, before, 5000)
  const account = f.reopen(before, { algorithm: slidingWindow(MINUTE) })
  f.clock.advance(2 * MINUTE)
  t.equal(account.budget.activeKeys, 0)
})

t.test('two keys of one budget can be held by one request', async (t) => {
  const f = memory()
  const account = f.open(slidingWindow())
  for (let i = 0; i < 500; i++) {
    const holds = [hold({ ...account, key: `a${i}` }, 10), hold({ ...account, key: `b${i}` }, 20)]
    await f.settle(f.ledger.reserve(holds), 1, 2)
    assert.deepEqual(await Promise.all(holds.map(f.remaining)), [99, 98])
  }
  t.equal(account.budget.activeKeys, 1000)
})

t.test('closing leaves no timer, even after a late settlement', async (t) => {
  const f = memory()
  const account = f.open(slidingWindow())
  await f.charge({ ...account, key: 'other' }, 1)
  await f.ledger.setOverride(account, { capacity: 500, ttlMs: HOUR })
  const admission = await f.reserve(account, 10)
  await f.ledger.close(0)
  await f.settle(admission, 0)
  t.equal(f.clock.pendingTimers(), 0)
})

t.test('rows that move into the gaps of a large table keep their usage and leave on time', async (t) => {
  const { ledger, clock, open } = memory()
  const account = open(tokenBucket(1), { capacity: 1000 })
  const keys = Array.from({ length: 60_000 }, (_, i) => ({ ...account, key: `key-${i}` }))
  const owedAtFirst = (i) => 100 * (1 + (i % 6))
  keys.forEach((key, i) => ledger.charge([hold(key, owedAtFirst(i))]))
  clock.advance(10 * SECOND)
  for (let round = 1; round <= 6; round++) {
    clock.advance(100 * SECOND)
    const owed = (i) => Math.max(0, owedAtFirst(i) - 100 * round - 10)
    t.equal(account.budget.activeKeys, 60_000 - round * 10_000)
    t.equal(keys.filter((key, i) => ledger.read(key).used !== owed(i)).length, 0)
  }
})
