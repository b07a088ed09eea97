import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { manualClock } from '../support/clock.js'
import { conformance, matchesReference } from './conformance.js'
import { calendar, DAY, fixture, METERED, SECOND, tokenBucket } from './fixture.js'

async function openLedger(t) {
  const clock = manualClock()
  const ledger = new MemoryLedger(clock)
  t.teardown(() => ledger.close(0))
  return { ledger, clock }
}

await conformance(t, openLedger)
await matchesReference(t, openLedger, { numRuns: 500 })

t.test('answers are not promises', async (t) => {
  const f = fixture(await openLedger(t))
  const holds = [{ ...f.open(tokenBucket()), amount: 1, enforcement: 'hard' }]
  t.equal(f.ledger.reserve(holds).admitted, true)
  t.equal(f.ledger.charge(holds).admitted, true)
  t.equal(f.ledger.read(holds[0]).remaining, 98)
})

t.test('a step of the wall clock moves calendars and nothing else', async (t) => {
  const clock = manualClock()
  let stepMs = 0
  const ledger = new MemoryLedger({ ...clock, wallNow: () => clock.wallNow() + stepMs })
  const f = fixture({ ledger, clock })
  const accounts = METERED.map((algorithm) => f.open(algorithm))
  for (const account of accounts) await f.spend(account, 40)
  stepMs = -DAY
  t.same(await Promise.all(accounts.map(f.remaining)), [60, 60, 60], 'a step back forgives nothing')
  stepMs = DAY
  t.same(await Promise.all(accounts.map(f.remaining)), [60, 60, 100])
})

t.test('time before a change of rate refills at the rate that it had', async (t) => {
  const f = fixture(await openLedger(t))
  const account = f.open(tokenBucket(10))
  await f.charge(account, 100)
  for (const rate of [1, 100, 4]) {
    f.clock.advance(SECOND / 4)
    f.reopen(account, { algorithm: tokenBucket(rate) })
  }
  f.clock.advance(SECOND)
  t.equal(await f.remaining(account), 2.5 + 0.25 + 25 + 4)
})

t.test('a watcher that reserves at once sees the whole settlement', async (t) => {
  const f = fixture(await openLedger(t))
  const holds = [tokenBucket(), calendar()].map((each) => ({
    ...f.open(each),
    amount: 100,
    enforcement: 'hard'
  }))
  const admission = f.ledger.reserve(holds)
  const admitted = []
  f.ledger.watch(holds[0], () => admitted.push(f.ledger.reserve(holds).admitted))
  f.ledger.settle(admission, [0, 0])
  t.same(admitted, [true])
})
