import t from 'tap'
import { hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { eventually, startValkey } from '../support/valkey.js'
import {
  accountOf,
  countedEvents,
  openValkeyLedger,
  readRecords,
  startLoad,
  usedAndHeld
} from '../support/valkey-ledger.js'
import { startRelay } from '../support/valkey-topologies.js'

const server = await startValkey(t)
const admin = server.connect()
const hourly = (ledger, more) => accountOf(ledger, slidingWindow(HOUR), { capacity: 1e9, ...more })
const entry = (number) => ({ stream: 'usage', maxLength: 1e6, fields: { number: String(number) } })

const CONNECTIONS = {
  'our own connection': (_t, relay) => relay,
  "the host's client, which sends unanswered commands again": (t, { port }) => {
    const client = server.connect({ host: '127.0.0.1', port })
    return { kind: 'client', client }
  }
}

for (const [name, connectThrough] of Object.entries(CONNECTIONS)) {
  await t.test(name, async (t) => {
    async function setUp(t, overrides) {
      const relay = await startRelay(t, server)
      const { ledger, options } = openValkeyLedger(t, connectThrough(t, relay), overrides)
      const events = countedEvents()
      const account = hourly(ledger, { events })
      await usedAndHeld(ledger, account)
      return { relay, ledger, options, events, account }
    }

    await t.test('an admission and a settlement whose replies are lost each apply once', async (t) => {
      const { relay, ledger, options, events, account } = await setUp(t)
      const [admission] = await Promise.all([ledger.reserve([hold(account, 10)]), relay.loseNextReply()])
      t.same(await usedAndHeld(ledger, account), [0, 10])
      ledger.settle(admission, [30], entry(0))
      await relay.loseNextReply()
      t.same(await usedAndHeld(ledger, account), [30, 0])
      t.equal(events.counts.settled, 1)
      t.same(await readRecords(options, 'usage'), [{ number: '0' }])
    })

    await t.test('an admission that timed out but ran is released', async (t) => {
      const { relay, ledger, options, events, account } = await setUp(t, { operationTimeoutMs: 500 })
      const witness = openValkeyLedger(t, server, { namespace: options.namespace }).ledger
      const restore = relay.loseReplies()
      await t.rejects(ledger.reserve([hold(account, 10)]), { unconfirmed: true })
      t.same(await usedAndHeld(witness, hourly(witness)), [0, 10])
      restore()
      await eventually(async () => (await usedAndHeld(ledger, account)).join() === '0,0')
      t.equal(events.counts.settled, 0, 'it is no settlement')
    })

    await t.test(
      'under load, through cuts and script flushes, usage and records equal what was served',
      async (t) => {
        const { relay, ledger, options, account } = await setUp(t)
        const load = startLoad(ledger, [account], { callers: 200, entry })
        const faults = [relay.cut, relay.loseNextReply, () => admin.script('FLUSH')]
        for (let round = 0; round < 12; round++) {
          await load.servesMore(600)
          await faults[round % faults.length]()
        }
        await load.stop()
        await eventually(async () => (await ledger.read(account)).held === 0)
        t.same(await usedAndHeld(ledger, account), [3 * load.served, 0])
        const numbers = (await readRecords(options, 'usage')).map(({ number }) => number)
        t.equal(numbers.join(), [...Array(load.served).keys()].join())
      }
    )
  })
}

t.test('a script flush between admission and settlement goes unnoticed', async (t) => {
  const { ledger, errors } = openValkeyLedger(t, server)
  const account = hourly(ledger)
  const first = await ledger.reserve([hold(account, 10)])
  await admin.script('FLUSH')
  ledger.settle(first, [4])
  t.match(await ledger.reserve([hold(account, 20)]), { admitted: true, standings: [{ remaining: 1e9 - 24 }] })
  t.same(errors, [])
})

t.test("a turn's admissions, hierarchies included, and its settlements are one script call", async (t) => {
  const { ledger } = openValkeyLedger(t, server)
  const holds = ['org', 'team', 'user', 'rule'].map((id) => hold(hourly(ledger, { id, key: id }), 10))
  const earlier = await ledger.reserve(holds)
  await admin.config('RESETSTAT')
  ledger.settle(earlier, [1, 1, 1, 1])
  await Promise.all(Array.from({ length: 20 }, () => ledger.reserve(holds)))
  const stats = await admin.info('commandstats')
  t.match(stats, /evalsha:calls=1,/)
  t.match(stats, /mget:calls=1,/)
  t.match(stats, /_set:calls=9,/, 'the session, four accounts and four budgets are written once each')
})

t.test('an operation that breaks the script fails alone', async (t) => {
  const { ledger } = openValkeyLedger(t, server)
  const account = hourly(ledger)
  ledger.settle(await ledger.reserve([hold(account, 10)]), [4])
  const beyondLuasStack = Array.from({ length: 3000 }, () => hold(account, 1))
  const [sound, broken] = [ledger.reserve([hold(account, 20)]), ledger.reserve(beyondLuasStack)]
  await t.rejects(broken, { fault: 'invalid_response', message: /could not run/ })
  t.equal((await sound).admitted, true)
  t.same(await usedAndHeld(ledger, account), [4, 20])
})

for (const amount of [NaN, Infinity]) {
  t.test(`an amount of ${amount} is never stored, and fails only its own operation`, async (t) => {
    const { ledger, options } = openValkeyLedger(t, server)
    const events = countedEvents()
    const account = hourly(ledger, { events })
    const [first, second] = await Promise.all(
      [10, 10].map((amount) => ledger.reserve([hold(account, amount)]))
    )
    ledger.settle(first, [amount], { ...entry(1), stream: 'other' })
    ledger.settle(second, [4], entry(2))
    await Promise.all([
      t.rejects(ledger.reserve([hold(account, amount)]), {
        message: `The ledger cannot count with ${amount}`
      }),
      t.resolveMatch(ledger.reserve([hold(account, 20)]), { admitted: true })
    ])
    t.same(await usedAndHeld(ledger, account), [4, 30])
    t.same(events.counts.lost, ['reconciliation invalid_response'])
    t.same(await readRecords(options, 'usage'), [{ number: '2' }])
  })
}
