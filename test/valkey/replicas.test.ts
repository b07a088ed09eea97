import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { calendar, DAY, hold, HOUR, MINUTE, slidingWindow, tokenBucket } from '../ledger/fixture.js'
import { manualClock } from '../support/clock.js'
import { eventually, startValkey } from '../support/valkey.js'
import { accountOf, openValkeyLedger, usedAndHeld } from '../support/valkey-ledger.js'

const server = await startValkey(t)
const admin = server.connect()

function pair(t, algorithm, overrides) {
  const { ledger: one, namespace } = openValkeyLedger(t, server, overrides)
  const { ledger: two } = openValkeyLedger(t, server, { ...overrides, namespace })
  return { one, two, onOne: accountOf(one, algorithm), onTwo: accountOf(two, algorithm), namespace }
}

t.test('of five calls of 60 at once over two replicas, a budget of 100 admits one', async (t) => {
  const { one, two, onOne, onTwo } = pair(t, slidingWindow(HOUR))
  const calls = [1, 2, 3, 4, 5].map((i) =>
    i % 2 ? one.reserve([hold(onOne, 60)]) : two.reserve([hold(onTwo, 60)])
  )
  t.equal((await Promise.all(calls)).filter(({ admitted }) => admitted).length, 1)
})

t.test('an override made on one replica holds on another, and expires', async (t) => {
  const clock = manualClock()
  const { one, two, onOne, onTwo } = pair(t, slidingWindow(HOUR), { clock })
  await one.setOverride(onOne, { capacity: 500, ttlMs: MINUTE })
  t.match(await two.charge([hold(onTwo, 200)]), { admitted: true, standings: [{ capacity: 500 }] })
  clock.advance(MINUTE)
  t.match(await two.charge([hold(onTwo, 1)]), { admitted: false, standings: [{ capacity: 100 }] })
})

t.test('a waiter hears of a refund on another replica, even after losing its subscription', async (t) => {
  const { one, two, onOne, onTwo, namespace } = pair(t, slidingWindow(HOUR))
  const [first, second] = [await one.reserve([hold(onOne, 50)]), await one.reserve([hold(onOne, 50)])]
  let wakes = 0
  let remaining
  two.watch(onTwo, () => {
    wakes++
    two.read(onTwo).then(
      (state) => (remaining = state.remaining),
      () => {}
    )
  })
  await eventually(async () => wakes === 2 && (await admin.pubsub('NUMSUB', `${namespace}:room`))[1] === 1)
  one.settle(first, [10])
  t.ok(await eventually(() => remaining === 40))
  await admin.client('KILL', 'TYPE', 'pubsub')
  one.settle(second, [10])
  t.ok(await eventually(() => remaining === 80))
})

t.test('nothing is subscribed to or published while nobody waits', async (t) => {
  const clock = manualClock()
  const { one, two, onOne, onTwo, namespace } = pair(t, slidingWindow(HOUR), { clock })
  async function publishes() {
    await admin.config('RESETSTAT')
    one.settle(await one.reserve([hold(onOne, 5)]), [1])
    await one.read(onOne)
    return /cmdstat_publish/.test(await admin.info('commandstats'))
  }
  t.equal(await publishes(), false)
  t.same(await admin.pubsub('CHANNELS', `${namespace}*`), [])
  const stop = two.watch(onTwo, () => {})
  clock.advance(10 * MINUTE)
  await two.read(onTwo)
  t.equal(await publishes(), true, 'a long wait is still told')
  stop()
  clock.advance(MINUTE)
  t.equal(await publishes(), false)
})

t.test("calendar periods follow the server's clock, whatever this process's clocks do", async (t) => {
  const shift = (object, offsetMs) => {
    const now = object.now.bind(object)
    t.capture(object, 'now', () => now() + offsetMs)
  }
  shift(Date, -400 * DAY)
  const { ledger, errors } = openValkeyLedger(t, server)
  const account = accountOf(ledger, calendar('year', 'Asia/Tokyo'))
  await ledger.charge([hold(account, 30)])
  shift(performance, 800 * DAY)
  const { used, resetMs } = await ledger.read(account)
  const [seconds] = await admin.time()
  t.equal(used, 30)
  t.match(new Date(seconds * 1000 + resetMs + 9 * HOUR + 30 * MINUTE).toISOString(), /-01-01T00:/)
  t.same(errors, [])
})

t.test('a million sub-cent charges add up exactly', async (t) => {
  const { ledger } = openValkeyLedger(t, server, { clock: manualClock() })
  const account = accountOf(ledger, calendar('month'), { unit: 'usd', capacity: Number.MAX_SAFE_INTEGER })
  const start = Number.MAX_SAFE_INTEGER - 1e6 * 1_234_567
  await ledger.setUsage(account, start)
  for (let round = 0; round < 100; round++) {
    for (let i = 0; i < 10_000; i++) ledger.settle(ledger.unheld([hold(account, 0)]), [1_234_567])
    await ledger.read(account)
  }
  t.same(await usedAndHeld(ledger, account), [Number.MAX_SAFE_INTEGER, 0])
})

t.test('with settings that change, two replicas together decide as one memory ledger does', async (t) => {
  const clock = manualClock()
  // One connection keeps their upkeep in the order of the clock that stamps it, as the server's own clock does.
  const connection = { kind: 'client', client: server.connect() }
  const { one, two } = pair(t, slidingWindow(), { clock, connection })
  const kinds = [
    [6000, 60_000, 600_000].map((windowMs) => slidingWindow(windowMs)),
    [0.9765625, 15.625, 125].map((rate) => tokenBucket(rate)),
    ['second', 'minute', 'hour'].map((period) => calendar(period))
  ]
  const step = fc.record({
    name: fc.constantFrom('reserve', 'reserve', 'settle', 'settle', 'advance', 'advance', 'reopen'),
    replica: fc.nat(1),
    number: fc.nat(60)
  })
  let run = 0
  const property = fc.property(
    fc.constantFrom(...kinds),
    fc.array(step, { size: 'medium' }),
    async (settings, steps) => {
      const memory = new MemoryLedger(clock)
      const spec = { id: `run-${run++}`, leaseMs: DAY }
      const open = (algorithm) => [one, two, memory].map((ledger) => accountOf(ledger, algorithm, spec))
      const [onOne, onTwo, inMemory] = open(settings[0])
      const pending = []
      for (const { name, replica, number } of steps) {
        const [ledger, account] = replica ? [two, onTwo] : [one, onOne]
        if (name === 'advance') clock.advance(number ** 2 * 7)
        else if (name === 'reopen') open(settings[number % 3])
        else if (name === 'reserve') {
          const [ours, theirs] = [
            await ledger.reserve([hold(account, number)]),
            memory.reserve([hold(inMemory, number)])
          ]
          assert.deepEqual([ours.standings, ours.refusal], [theirs.standings, theirs.refusal])
          if (ours.admitted) pending.push({ ledger, ours, theirs })
        } else if (pending.length > 0) {
          const { ledger, ours, theirs } = pending.shift()
          ledger.settle(ours, [number])
          memory.settle(theirs, [number])
          await ledger.read(ours.holds[0])
        }
        for (const state of [await one.read(onOne), await two.read(onTwo)])
          assert.deepEqual(state, memory.read(inMemory))
      }
      await memory.close(0)
    }
  )
  await t.resolves(fc.assert(property, { numRuns: 100, seed: 61, includeErrorInReport: true }))
})
