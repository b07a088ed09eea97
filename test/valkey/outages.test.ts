import t from 'tap'
import { hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { eventually, spawnValkey } from '../support/valkey.js'
import {
  accountOf,
  countedEvents,
  openValkeyLedger,
  readRecords,
  startLoad,
  usedAndHeld
} from '../support/valkey-ledger.js'

const DURABLE = ['appendonly yes', 'appendfsync always']
const IMPATIENT = { connectTimeoutMs: 500, operationTimeoutMs: 500 }
const hourly = (ledger, more) => accountOf(ledger, slidingWindow(HOUR), { capacity: 1e9, ...more })

t.test(
  'a store that is down at the start refuses at once, is logged once, and is used when it comes',
  async (t) => {
    const server = await spawnValkey(t, { stopped: true })
    const { ledger, errors } = openValkeyLedger(t, server, { operationTimeoutMs: HOUR })
    const account = hourly(ledger)
    for (let i = 0; i < 3; i++) {
      await t.rejects(ledger.reserve([hold(account, 10)]), { fault: 'unavailable', unconfirmed: false })
    }
    ledger.settle(ledger.unheld([hold(account, 10)]), [7])
    await server.start()
    t.same(await usedAndHeld(ledger, account), [7, 0], 'what was let in meanwhile is charged')
    t.match(errors, [{ message: /ECONNREFUSED/ }])
    t.equal(errors.length, 1)

    await server.kill()
    await t.rejects(ledger.read(account), { fault: 'unavailable' })
    t.equal(errors.length, 2, 'the next outage is logged too')
  }
)

t.test(
  'killed under load and restarted from disk, it has each settlement and record exactly once',
  async (t) => {
    const server = await spawnValkey(t, { config: DURABLE })
    const { ledger, options } = openValkeyLedger(t, server)
    const events = countedEvents()
    const account = hourly(ledger, { events })
    const entry = (number) => ({ stream: 'usage', maxLength: 1e6, fields: { number: String(number) } })
    const load = startLoad(ledger, [account], { entry })
    for (let restarts = 0; restarts < 3; restarts++) {
      await load.servesMore()
      const { failed } = load
      await server.kill()
      await eventually(() => load.failed > failed)
      await server.start()
    }
    await load.servesMore()
    await load.stop()
    t.same(await usedAndHeld(ledger, account), [3 * load.served, 0])
    t.same(events.counts, { orphaned: 0, settled: load.served, lost: [] })
    const numbers = (await readRecords(options, 'usage')).map(({ number }) => Number(number))
    t.equal(numbers.join(), [...Array(load.served).keys()].join())
  }
)

t.test(
  'killed under load and restarted empty, it lacks only the settlements that it had confirmed',
  async (t) => {
    const server = await spawnValkey(t)
    const { ledger } = openValkeyLedger(t, server)
    const events = countedEvents()
    const account = hourly(ledger, { events })
    const longCall = await ledger.reserve([hold(account, 1000)])
    const load = startLoad(ledger, [account])
    await load.servesMore()
    await server.kill()
    await eventually(() => load.failed > 0)
    const forgotten = events.counts.settled
    await server.start()
    await load.servesMore()
    await load.stop()
    ledger.settle(longCall, [400])
    t.same(await usedAndHeld(ledger, account), [3 * (load.served - forgotten) + 400, 0])
    t.equal(account.budget.openReservations, 0)
    t.comment(`The server lost ${forgotten} of ${load.served} settlements`)
  }
)

t.test(
  'restarted from an older snapshot, it charges a forgotten hold in full and nothing twice',
  async (t) => {
    const server = await spawnValkey(t)
    const { ledger } = openValkeyLedger(t, server)
    const account = hourly(ledger)
    const kept = await ledger.reserve([hold(account, 10)])
    await server.connect().save()
    const forgotten = await ledger.reserve([hold(account, 20)])
    await server.kill()
    await server.start()
    const later = await eventually(() => ledger.reserve([hold(account, 40)]))
    ledger.settle(forgotten, [2])
    t.same(await usedAndHeld(ledger, account), [2, 50])
    ledger.settle(kept, [1])
    ledger.settle(later, [4])
    t.same(await usedAndHeld(ledger, account), [7, 0])
  }
)

t.test('a frozen store times out, then refuses at once; what ran late is given back', async (t) => {
  const server = await spawnValkey(t)
  const { ledger, errors } = openValkeyLedger(t, server, IMPATIENT)
  const account = hourly(ledger)
  const open = await eventually(() => ledger.reserve([hold(account, 10)]))
  server.freeze()
  const calls = [ledger.reserve([hold(account, 100)]), ledger.charge([hold(account, 1000)])]
  await Promise.all(calls.map((call) => t.rejects(call, { fault: 'unavailable', unconfirmed: true })))
  await t.rejects(ledger.reserve([hold(account, 1)]), { fault: 'unavailable', unconfirmed: false })
  ledger.settle(open, [4])
  server.thaw()
  t.ok(await eventually(async () => (await usedAndHeld(ledger, account)).join() === '4,0'))
  t.match(errors.at(-1), { message: /did not answer in time/ })
})

t.test(
  'a frozen store is owed a bounded number of settlements, and the rest are counted as lost',
  async (t) => {
    const server = await spawnValkey(t)
    const { ledger } = openValkeyLedger(t, server)
    const events = countedEvents()
    const account = hourly(ledger, { events })
    await ledger.read(account)
    server.freeze()
    for (let i = 0; i < 100_010; i++) ledger.settle(ledger.unheld([hold(account, 1)]), [1])
    t.same(events.counts.lost, Array(10).fill('enqueue_reconcile unavailable'))
    await t.rejects(ledger.reserve([hold(account, 1)]), {
      message: /Too many operations/,
      unconfirmed: false
    })
    server.thaw()
    t.same(await usedAndHeld(ledger, account), [100_000, 0])
  }
)

t.test('a store that is full refuses, and takes what it is owed when there is room', async (t) => {
  const server = await spawnValkey(t)
  const admin = server.connect()
  const { ledger } = openValkeyLedger(t, server)
  const account = hourly(ledger)
  const open = await ledger.reserve([hold(account, 10)])
  await admin.config('SET', 'maxmemory', 1)
  ledger.settle(open, [4])
  await t.rejects(ledger.reserve([hold(account, 10)]), { fault: 'unavailable', message: /OOM/ })
  await admin.config('SET', 'maxmemory', 0)
  t.same(await usedAndHeld(ledger, account), [4, 0])
})

t.test('closing waits for settlements until its deadline', async (t) => {
  const server = await spawnValkey(t)
  const first = openValkeyLedger(t, server)
  first.ledger.settle(await first.ledger.reserve([hold(hourly(first.ledger), 10)]), [4])
  await first.ledger.close(HOUR)

  const { ledger } = openValkeyLedger(t, server, { namespace: first.namespace })
  const events = countedEvents()
  const account = hourly(ledger, { events })
  t.same(await usedAndHeld(ledger, account), [4, 0])
  const [early, late] = [await ledger.reserve([hold(account, 1)]), await ledger.reserve([hold(account, 1)])]
  await server.kill()
  ledger.settle(early, [1])
  await ledger.close(50)
  ledger.settle(late, [1])
  t.same(events.counts.lost, ['reconciliation unavailable', 'enqueue_reconcile unavailable'])
  await t.rejects(ledger.read(account), { message: 'The ledger is closed' })
})

t.test('closing does not wait for a store that is down and is owed nothing', async (t) => {
  const { ledger } = openValkeyLedger(t, await spawnValkey(t, { stopped: true }))
  hourly(ledger)
  await t.resolves(ledger.close(HOUR))
})
