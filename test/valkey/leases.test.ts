import t from 'tap'
import {
  calendar,
  concurrency,
  DAY,
  hold,
  HOUR,
  METERED,
  SECOND,
  slidingWindow,
  tokenBucket
} from '../ledger/fixture.js'
import { manualClock } from '../support/clock.js'
import { startValkey } from '../support/valkey.js'
import { accountOf, countedEvents, openValkeyLedger, usedAndHeld } from '../support/valkey-ledger.js'

const server = await startValkey(t)
const LEASE_MS = 30 * SECOND
const SLOW = [slidingWindow(HOUR), tokenBucket(1e-9), calendar()]
const rounded = async (...args) => (await usedAndHeld(...args)).map(Math.round)

/** Two replicas on one clock. The timers of `cutOff` never fire, as if it had died or lost its network. */
function replicas(t, algorithm, spec) {
  const clock = manualClock()
  const { ledger: alive, namespace } = openValkeyLedger(t, server, { clock })
  const { ledger: cutOff } = openValkeyLedger(t, server, {
    namespace,
    clock: { ...clock, after: () => () => {} }
  })
  const events = countedEvents()
  const ours = accountOf(alive, algorithm, { events, ...spec })
  return { clock, alive, cutOff, events, ours, theirs: accountOf(cutOff, algorithm, spec) }
}

t.test('a call that lasts for many leases keeps its holds', async (t) => {
  const { clock, alive, cutOff, ours, theirs } = replicas(t, concurrency(), { capacity: 1 })
  const keys = Array.from({ length: 250 }, (_, i) => `key-${i}`)
  await Promise.all(keys.map((key) => alive.reserve([hold({ ...ours, key }, 1)])))
  for (let elapsed = 0; elapsed < 5 * LEASE_MS; elapsed += LEASE_MS / 3) {
    clock.advance(LEASE_MS / 3)
    // Renewal goes a slice a round trip.
    for (let slice = 0; slice < 4; slice++) await alive.read(ours)
  }
  const answers = await Promise.all(keys.map((key) => cutOff.reserve([hold({ ...theirs, key }, 1)])))
  t.equal(answers.filter(({ admitted }) => admitted).length, 0)
  t.has(theirs.budget, { activeKeys: 250, openReservations: 250 })
})

t.test('settling calls in any order leaves the leases of the others renewed', async (t) => {
  const { clock, alive, cutOff, ours, theirs } = replicas(t, concurrency(), { capacity: 1 })
  const holdsOn = (account) => [...'abcdef'].map((key) => [hold({ ...account, key }, 1)])
  const open = await Promise.all(holdsOn(ours).map((holds) => alive.reserve(holds)))
  for (const index of [1, 5, 0, 1]) alive.settle(open[index], [1])
  alive.settle(alive.unheld(holdsOn(ours)[2]), [1])
  for (let elapsed = 0; elapsed < 2 * LEASE_MS; elapsed += LEASE_MS / 3) {
    clock.advance(LEASE_MS / 3)
    for (let trip = 0; trip < 2; trip++) await alive.read(ours)
  }
  const answers = await Promise.all(holdsOn(theirs).map((holds) => cutOff.reserve(holds)))
  t.same(
    answers.map(({ admitted }) => admitted),
    [true, true, false, false, false, true]
  )
})

t.test("a dead replica's slot frees when its own lease ends, though another has traffic", async (t) => {
  const { clock, alive, cutOff, events, ours, theirs } = replicas(t, concurrency(), { capacity: 1 })
  await cutOff.reserve([hold(theirs, 1)])
  for (const stepMs of [10_000, 10_000, 9999]) {
    clock.advance(stepMs)
    t.equal((await alive.reserve([hold(ours, 1)])).admitted, false)
  }
  clock.advance(1)
  t.equal((await alive.reserve([hold(ours, 1)])).admitted, true)
  t.equal(events.counts.orphaned, 1)
  t.equal(ours.budget.openReservations, 1)
})

for (const algorithm of SLOW) {
  t.test(
    `an orphan stays charged, and a late settlement replaces its estimate (${algorithm.kind})`,
    async (t) => {
      const { clock, alive, cutOff, events, ours, theirs } = replicas(t, algorithm)
      const [under, over] = [
        await cutOff.reserve([hold(theirs, 30)]),
        await cutOff.reserve([hold(theirs, 20)])
      ]
      clock.advance(10 * LEASE_MS)
      t.same(await rounded(alive, ours), [50, 0])
      t.same(await rounded(alive, ours), [50, 0])
      t.equal(events.counts.orphaned, 2)
      await cutOff.reserve([hold(theirs, 7)])
      cutOff.settle(under, [5])
      cutOff.settle(over, [21])
      t.same(await rounded(cutOff, theirs), [26, 7])
      t.equal(theirs.budget.openReservations, 1)
    }
  )

  t.test(`a late refund takes nothing from usage that was set meanwhile (${algorithm.kind})`, async (t) => {
    const { clock, alive, cutOff, ours, theirs } = replicas(t, algorithm)
    const orphan = await cutOff.reserve([hold(theirs, 30)])
    clock.advance(LEASE_MS)
    await alive.setUsage(ours, 40)
    cutOff.settle(orphan, [5])
    t.same(await rounded(cutOff, theirs), [45, 0])
  })
}

for (const algorithm of METERED) {
  t.test(`an orphan's key leaves the key cap with its usage (${algorithm.kind})`, async (t) => {
    const { clock, alive, cutOff, ours, theirs } = replicas(t, algorithm, { maxKeys: 1 })
    await cutOff.reserve([hold(theirs, 30)])
    const newcomer = [hold({ ...ours, key: 'bob' }, 1)]
    t.match(await alive.reserve(newcomer), { refusal: { reason: 'key_capacity' } })
    clock.advance(2 * DAY)
    t.equal((await alive.reserve(newcomer)).admitted, true)
    t.same(await usedAndHeld(alive, ours), [0, 0])
  })
}

t.test('a replica keeps its own holds through an outage longer than their lease', async (t) => {
  const { clock, cutOff, theirs } = replicas(t, slidingWindow(HOUR))
  const open = await cutOff.reserve([hold(theirs, 30)])
  clock.advance(10 * LEASE_MS)
  t.same(await usedAndHeld(cutOff, theirs), [0, 30])
  cutOff.settle(open, [5])
  t.same(await usedAndHeld(cutOff, theirs), [5, 0])
})

t.test('a hold whose settlement the store forgot is not kept alive by later ones', async (t) => {
  const own = await startValkey(t, {})
  const clock = manualClock()
  const { ledger } = openValkeyLedger(t, own, { clock })
  const account = accountOf(ledger, concurrency(), { capacity: 2 })
  const ended = await ledger.reserve([hold(account, 1)])
  await own.connect().save()
  ledger.settle(ended, [1])
  await ledger.read(account)
  await own.kill()
  await own.start()
  t.same(await usedAndHeld(ledger, account), [0, 1])
  await ledger.reserve([hold(account, 1)])
  clock.advance(LEASE_MS)
  t.same(await usedAndHeld(ledger, account), [0, 1])
})
