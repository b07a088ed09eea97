import t from 'tap'
import { hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { eventually, spawnValkey } from '../support/valkey.js'
import { accountOf, openValkeyLedger, readRecords, startLoad, usedAndHeld } from '../support/valkey-ledger.js'
import { startSentinels } from '../support/valkey-topologies.js'

t.setTimeout(600_000)

const hourly = (ledger) => accountOf(ledger, slidingWindow(HOUR), { capacity: 1e9 })
const describe = (event) => Object.values(event).join(' ')

t.test('after a failover service resumes, and only what was not replicated is missing', async (t) => {
  const { primary, replica, connection, canFailOver } = await startSentinels(t)
  const events = new Set()
  const { ledger, options } = openValkeyLedger(t, connection, {
    operationTimeoutMs: 1000,
    onSentinel: (event) => events.add(describe(event))
  })
  const account = hourly(ledger)
  await canFailOver()
  const entry = (number) => ({ stream: 'usage', maxLength: 1e6, fields: { number: String(number) } })
  const load = startLoad(ledger, [account], { entry })
  await load.servesMore()

  // The replica is cut off first, so that there is certainly something to lose.
  await replica.admin.config('SET', 'masterauth', 'wrong')
  await primary.admin.client('KILL', 'TYPE', 'replica')
  await load.servesMore()
  const servedByThen = load.served
  await primary.kill()
  await eventually(() => events.has('failover recovered'), 90_000)
  await load.servesMore()
  await load.stop()

  const [used] = await usedAndHeld(ledger, account)
  const numbers = (await readRecords({ ...options, onSentinel() {} }, 'usage')).map(({ number }) =>
    Number(number)
  )
  const gaps = numbers.flatMap((number, i) =>
    i > 0 && number !== numbers[i - 1] + 1 ? [[numbers[i - 1], number]] : []
  )
  t.equal(used, 3 * numbers.length, 'usage and records agree')
  t.equal(gaps.length, 1, 'one span is missing, and nothing is there twice')
  t.ok(gaps[0][0] < gaps[0][1] && gaps[0][1] <= servedByThen + 16, 'it ends where the primary died')
  t.equal(numbers.at(-1), load.served - 1)
  t.ok(events.has('discovery initial success') && events.has('discovery rediscovery success'))
  t.ok(events.has('discovery rediscovery stale'), 'the sentinels named the dead primary for a while')
  t.comment(`The server lost ${load.served - numbers.length} of ${load.served} settlements`)
})

t.test('with no sentinel to ask, calls fail and so does discovery', async (t) => {
  const { url } = await spawnValkey(t, { stopped: true })
  const events = new Set()
  const connection = { kind: 'sentinel', endpoints: [url], serviceName: 'quota', discoveryTimeoutMs: 1000 }
  const { ledger, errors } = openValkeyLedger(t, connection, {
    connectTimeoutMs: 500,
    operationTimeoutMs: 500,
    onSentinel: (event) => events.add(describe(event))
  })
  await eventually(() => events.size > 0)
  await t.rejects(ledger.reserve([hold(hourly(ledger), 1)]), {
    unconfirmed: false,
    message: /sentinels are unreachable/
  })
  t.same([...events], ['discovery initial failure'])
  t.equal(errors.length, 1)
})

t.test('a failover that does not come in time is reported as failed', async (t) => {
  const primary = await spawnValkey(t)
  const sentinel = await spawnValkey(t, {
    sentinel: true,
    config: [`sentinel monitor quota 127.0.0.1 ${primary.port} 1`]
  })
  const events = new Set()
  const connection = {
    kind: 'sentinel',
    endpoints: [sentinel.url],
    serviceName: 'quota',
    discoveryTimeoutMs: 500
  }
  const { ledger } = openValkeyLedger(t, connection, { onSentinel: (event) => events.add(describe(event)) })
  await usedAndHeld(ledger, hourly(ledger))
  await primary.kill()
  t.ok(await eventually(() => events.has('failover failed')))
})
