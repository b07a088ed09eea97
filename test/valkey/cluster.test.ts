import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import { Cluster } from 'ioredis'
import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { ALGORITHMS, hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { manualClock } from '../support/clock.js'
import { eventually, freePort, spawnValkey } from '../support/valkey.js'
import {
  accountOf,
  documentedAcl,
  openValkeyLedger,
  readRecords,
  startLoad,
  usedAndHeld
} from '../support/valkey-ledger.js'
import { startCluster } from '../support/valkey-topologies.js'

const { servers, connection } = await startCluster(t)
const hourly = (ledger, more) => accountOf(ledger, slidingWindow(HOUR), more)
const keysByServer = (pattern) => Promise.all(servers.map(({ admin }) => admin.keys(pattern)))
const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0)
const entry = (number) => ({ stream: 'usage', maxLength: 1e6, fields: { number: String(number) } })

await t.test(
  'braces in a subject or a namespace cause no CROSSSLOT, and a caller cannot choose a slot',
  async (t) => {
    const { ledger, errors } = openValkeyLedger(t, connection, { namespace: 'braces{}' })
    const holds = Array.from({ length: 200 }, (_, i) => hold(hourly(ledger, { key: `{same}${i}}{` }), 1))
    const answers = await Promise.all(holds.map((hold) => ledger.reserve([hold])))
    t.ok(answers.every(({ admitted }) => admitted))
    const keys = await keysByServer('braces*:a:*')
    t.ok(
      keys.every(({ length }) => length > 20),
      'each server has a share'
    )
    t.equal(new Set(keys.flat().map((key) => key.match(/\{.*?\}/)[0])).size, 16)
    t.has(holds[0].budget, { activeKeys: 200, openReservations: 200 })
    t.same(errors, [])
  }
)

await t.test('budgets in different partitions are never overshot, and a denial keeps nothing', async (t) => {
  const { ledger: first, namespace } = openValkeyLedger(t, connection)
  const ledgers = [first, openValkeyLedger(t, connection, { namespace }).ledger]
  const accounts = (ledger, user) => [
    hourly(ledger, { id: 'user', key: `user-${user}`, capacity: 1e6 }),
    hourly(ledger, { id: 'org', key: 'acme', capacity: 500 })
  ]
  const answers = await Promise.all(
    Array.from({ length: 400 }, (_, i) =>
      ledgers[i % 2].reserve(accounts(ledgers[i % 2], i % 40).map((account) => hold(account, 10)))
    )
  )
  t.equal(answers.filter(({ admitted }) => admitted).length, 50)
  const held = await Promise.all(
    Array.from({ length: 40 }, async (_, user) => (await first.read(accounts(first, user)[0])).held)
  )
  t.equal(total(held), 500)
})

await t.test('holds in different partitions get the answers that one memory ledger gives', async (t) => {
  const { ledger, clock } = openValkeyLedger(t, connection, { clock: manualClock() })
  const someHold = fc.record({
    key: fc.nat(3),
    amount: fc.nat(70),
    enforcement: fc.constantFrom('hard', 'soft', 'shadow')
  })
  const call = fc.record({
    verb: fc.constantFrom('reserve', 'charge'),
    holds: fc.tuple(someHold, someHold, someHold, someHold)
  })
  let run = 0
  const property = fc.property(fc.array(call, { size: 'medium', maxLength: 12 }), async (calls) => {
    const memory = new MemoryLedger(clock)
    run++
    for (const { verb, holds } of calls) {
      const [ours, theirs] = await Promise.all(
        [ledger, memory].map(async (side) => {
          const accounts = holds.map(({ key }, i) =>
            accountOf(side, ALGORITHMS[i], { id: `${run}`, key: `${key}` })
          )
          const { admitted, standings, refusal } = await side[verb](
            holds.map((rest, i) => ({ ...rest, ...accounts[i] }))
          )
          return {
            admitted,
            standings,
            refusal,
            after: await Promise.all(accounts.map((account) => side.read(account)))
          }
        })
      )
      assert.deepEqual(ours, theirs)
    }
  })
  await t.resolves(fc.assert(property, { numRuns: 60, seed: 16, includeErrorInReport: true }))
})

await t.test("a host's cluster client works with its prefix, and waiters hear from any node", async (t) => {
  const client = new Cluster(connection.nodes, { keyPrefix: 'host:' })
  t.teardown(() => client.disconnect())
  const { ledger, namespace } = openValkeyLedger(t, { kind: 'client', client })
  const accounts = Array.from({ length: 20 }, (_, i) => hourly(ledger, { key: `${i}` }))
  const open = await Promise.all(accounts.map((account) => ledger.reserve([hold(account, 10)])))
  const wakes = accounts.map(() => 0)
  accounts.forEach((account, i) => ledger.watch(account, () => wakes[i]++))
  await eventually(() => wakes.every((count) => count === 2))
  for (const reservation of open) ledger.settle(reservation, [1])
  await eventually(() => wakes.every((count) => count === 3))
  t.equal((await keysByServer(`host:${namespace}:*:a:*`)).flat().length, 20)
})

await t.test("the first node's credentials serve for all, and the documented ACL is enough", async (t) => {
  const { rules, inCluster } = documentedAcl()
  for (const { admin } of servers)
    await admin.acl('SETUSER', 'praxis', 'on', '>secret', ...rules, ...inCluster)
  const nodes = [`redis://praxis:secret@127.0.0.1:${servers[0].port}`]
  const { ledger } = openValkeyLedger(t, { kind: 'cluster', nodes }, { namespace: 'praxis:acl' })
  const holds = Array.from({ length: 60 }, (_, i) => hold(hourly(ledger, { key: `${i}` }), 1))
  t.equal((await ledger.reserve(holds)).admitted, true)
  for (const { admin } of servers) {
    t.match(await admin.client('LIST'), /user=praxis/)
    t.same(await admin.acl('LOG'), [])
  }
})

/** Moves a slot as `valkey-cli --cluster reshard` does, calling `between` while its keys are on both servers. */
async function migrate(slot, from, to, between) {
  await to.admin.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', from.id)
  await from.admin.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', to.id)
  for (let keys; (keys = await from.admin.call('CLUSTER', 'GETKEYSINSLOT', slot, 10)).length > 0;) {
    await from.admin.call('MIGRATE', '127.0.0.1', to.port, '', 0, 30_000, 'KEYS', ...keys)
    await between()
  }
  for (const { admin } of new Set([to, from, ...servers]))
    await admin.call('CLUSTER', 'SETSLOT', slot, 'NODE', to.id)
}

await t.test('through slot migrations under load, usage and records equal what was served', async (t) => {
  await Promise.all(servers.map(({ admin }) => admin.flushall()))
  const { ledger, options, namespace } = openValkeyLedger(t, connection, { operationTimeoutMs: 300 })
  const accounts = Array.from({ length: 300 }, (_, i) => hourly(ledger, { key: `${i}`, capacity: 1e9 }))
  const load = startLoad(ledger, accounts, { callers: 40, entry })
  await load.servesMore(600)
  for (const [index, keys] of (await keysByServer(`${namespace}*`)).entries()) {
    const slot = await servers[index].admin.call('CLUSTER', 'KEYSLOT', keys[0])
    await migrate(slot, servers[index], servers[(index + 1) % 3], () => load.servesMore(30))
    await load.servesMore(600)
  }
  await load.stop()
  const readAll = () => Promise.all(accounts.map((account) => usedAndHeld(ledger, account)))
  await eventually(async () => (await readAll()).every(([, held]) => held === 0))
  t.equal(total((await readAll()).map(([used]) => used)), 3 * load.served)
  const numbers = (await readRecords(options, 'usage')).map(({ number }) => Number(number))
  t.equal(numbers.sort((a, b) => a - b).join(), [...Array(load.served).keys()].join())
  t.equal((await keysByServer(`${namespace}*:r:usage`)).flat().length, 16, 'a stream for each partition')
})

await t.test('when one partition fails, what the others took is given back', async (t) => {
  const { ledger } = openValkeyLedger(t, connection, { operationTimeoutMs: 500 })
  const accounts = Array.from({ length: 60 }, (_, i) => hourly(ledger, { id: `${i}`, key: `${i}` }))
  const readAll = () => Promise.all(accounts.map((account) => usedAndHeld(ledger, account)))
  await readAll()
  servers[0].freeze()
  await t.rejects(ledger.reserve(accounts.map((account) => hold(account, 10))), { fault: 'unavailable' })
  servers[0].thaw()
  t.ok(await eventually(async () => total((await readAll()).flat()) === 0))
})

await t.test(
  'when a primary dies and its replica takes over, service resumes and nothing is counted twice',
  async (t) => {
    const [primary] = servers
    const standby = await spawnValkey(t, {
      config: ['cluster-enabled yes', `cluster-port ${await freePort()}`]
    })
    const admin = standby.connect()
    await primary.admin.config('SET', 'repl-diskless-sync-delay', 0)
    for (const { port, busPort } of servers) await admin.call('CLUSTER', 'MEET', '127.0.0.1', port, busPort)
    await eventually(() => admin.call('CLUSTER', 'REPLICATE', primary.id))
    await eventually(async () => /master_link_status:up/.test(await admin.info('replication')))

    const { ledger, options } = openValkeyLedger(t, connection, { operationTimeoutMs: 500 })
    const accounts = Array.from({ length: 100 }, (_, i) => hourly(ledger, { key: `${i}`, capacity: 1e9 }))
    const load = startLoad(ledger, accounts, { entry })
    await load.servesMore(600)
    await primary.kill()
    await eventually(() => load.failed > 0)
    await admin.call('CLUSTER', 'FAILOVER', 'TAKEOVER')
    await eventually(() => Promise.all(accounts.map((account) => ledger.read(account))))
    await load.servesMore(600)
    await load.stop()
    const used = total(
      await Promise.all(accounts.map(async (account) => (await usedAndHeld(ledger, account))[0]))
    )
    const numbers = (await readRecords(options, 'usage')).map(({ number }) => number)
    t.equal(new Set(numbers).size, numbers.length)
    t.equal(used, 3 * numbers.length)
    t.comment(`The server lost ${load.served - numbers.length} of ${load.served} settlements`)
  }
)
