import t from 'tap'
import { uses } from '../support/proxy.js'
import { eventually, spawnValkey, startValkey } from '../support/valkey.js'
import { startCluster, startRelay } from '../support/valkey-topologies.js'
import { each, HOURLY, perSubject, startAdmin, usageCommand, valkeyBackend } from './support.js'

const ada = { rule: 'all', key: { subject: 'ada' } }
const shared = (backend, rule, more) => perSubject(rule, { backend, ...more })

t.test('an override made on one replica holds on another, and expires', async (t) => {
  const filter = shared(valkeyBackend(await startValkey(t)))
  const [one, other] = [await startAdmin(t, filter), await startAdmin(t, filter)]
  await one.api('set-usage', { ...ada, used: 1000 })
  t.equal(await other.status({ user: 'ada' }), 429)
  await one.api('set-override', { ...ada, capacity: 2000, expires_in: '1h' })
  t.equal(await other.status({ user: 'ada' }), 200)
  t.hasStrict((await other.praxis.read(ada)).budgets, [{ used: 1030, override: { capacity: 2000 } }])

  // The server's clock decides, so this one wait is real.
  await one.api('set-override', { ...ada, capacity: 2000, expires_in: '200ms' })
  await eventually(async () => (await other.praxis.read(ada)).budgets[0].override === null)
  t.equal(await other.status({ user: 'ada' }), 429)
  await one.api('reset', ada)
  t.equal(await other.status({ user: 'ada' }), 200)
})

t.test('an override adds no round trip to admission', async (t) => {
  const server = await spawnValkey(t)
  const { praxis, holdCall, call } = await startAdmin(t, shared(valkeyBackend(server)))
  await call({ user: 'ada' })
  await praxis.setOverride({ ...ada, capacity: 2000, expires_in: '1h' })

  const client = server.connect()
  const monitor = await client.monitor()
  t.teardown(() => monitor.disconnect())
  const commands = []
  monitor.on('monitor', (_time, [name], source) => source !== 'lua' && commands.push(name.toLowerCase()))
  const end = await holdCall({ user: 'ada' })
  await client.echo('admitted')
  await eventually(() => commands.includes('echo'))
  t.same(
    commands.filter((name) => name !== 'info'),
    ['evalsha', 'echo']
  )
  await end({ input: 1, output: 1 })
})

t.test('a store that is down gives a 503 that says so, and the charts still answer', async (t) => {
  const server = await spawnValkey(t, { config: ['requirepass hunter2'] })
  const { api } = await startAdmin(t, shared(valkeyBackend({ url: server.url.replace('//', '//:hunter2@') })))
  await server.kill()
  await eventually(async () => (await api('read', ada)).statusCode === 503)
  const response = await api('reset', ada)
  t.match(
    [response.statusCode, response.json()],
    [503, { code: 'PRAXIS_STORE_FAILED', message: /unavailable/ }]
  )
  t.notMatch(response.body, /hunter2/)
  t.equal((await api('activity')).statusCode, 200)
})

t.test(
  'through a lost reply and a restart, the records hold each settlement once and sum to the ledger',
  async (t) => {
    const server = await spawnValkey(t, { config: ['appendonly yes', 'appendfsync always'] })
    const relay = await startRelay(t, server)
    const budgets = [
      { name: 'tokens', ...HOURLY, capacity: 1e6 },
      { name: 'spend', ...HOURLY, unit: 'usd', capacity: 100 }
    ]
    const more = { usage_records: {}, prices: { 'gpt-test': { input: 0.1, output: 0.7 } } }
    const gateway = await startAdmin(t, shared(valkeyBackend(relay, 'fleet'), { budgets }, more))
    const { praxis, holdCall, records } = gateway
    const entries = () => server.connect().xrange('fleet:{0}:r:usage', '-', '+')
    const ends = []
    for (let call = 0; call < 12; call++) ends.push(await holdCall({ user: 'ada' }))
    const end = (count) =>
      Promise.all(ends.splice(0, count).map((end, at) => end({ input: 7 + at, output: 100 })))

    await end(2)
    await praxis.read(ada)
    await Promise.all([relay.loseNextReply(), end(2)])
    await eventually(() => praxis.read(ada))

    const restore = relay.loseReplies()
    await end(1)
    await eventually(async () => (await entries()).length === 5)
    // This settlement has run, and the replica does not know it when the server dies.
    await server.kill()
    restore()
    await end(4)
    await server.start()
    await end(3)
    await eventually(async () => each(await praxis.read(ada), 'held').tokens === 0)

    const ids = (await entries()).map(([, fields]) => fields[fields.indexOf('request_id') + 1])
    t.same(ids.sort(), records.map(({ request_id }) => request_id).sort())
    const { total } = (
      await usageCommand(['--url', server.url, '--namespace', 'fleet', '--format', 'json'])
    ).json()
    t.hasStrict(total, { records: 12, cost: 1295, usd: '0.000849500' })
    t.same(each(await praxis.read(ada), 'used'), { tokens: total.cost, spend: Number(total.usd) })
  }
)

t.test('in a cluster, changes hold and the command sums the streams of all partitions', async (t) => {
  const { connection, servers } = await startCluster(t)
  const backend = { ...valkeyBackend({}), cluster: { nodes: connection.nodes } }
  const gateway = await startAdmin(t, shared(backend, {}, { usage_records: {} }), {
    handle: uses({ output: 9 })
  })
  for (let user = 0; user < 20; user++) {
    await eventually(async () => (await gateway.status({ user: `u${user}` })) === 200)
    await gateway.praxis.read({ rule: 'all', key: { subject: `u${user}` } })
  }
  await gateway.praxis.setOverride({ ...ada, capacity: 0, expires_in: '1h' })
  t.equal(await gateway.status({ user: 'ada' }), 429)

  const streams = (await Promise.all(servers.map(({ admin }) => admin.keys('*:r:usage')))).flat()
  t.ok(streams.length > 1)
  const flags = ['--url', servers[0].url, '--cluster', '--namespace', backend.namespace, '--format', 'json']
  t.hasStrict((await usageCommand(flags)).json().total, { records: 20, output: 180 })
})
