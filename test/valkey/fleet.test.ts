import { fork } from 'node:child_process'
import { once } from 'node:events'
import Fastify from 'fastify'
import t from 'tap'
import { HOUR } from '../ledger/fixture.js'
import { eventually, spawnValkey, startValkey } from '../support/valkey.js'

t.setTimeout(600_000)

const usage = { prompt_tokens: 4, completion_tokens: 6, total_tokens: 10 }
const model = Fastify({ forceCloseConnections: true })
model.post('/v1/chat/completions', (request, reply) => {
  if (!request.body.stream) return { object: 'chat.completion', choices: [], usage }
  // A stream that never ends.
  reply.hijack().raw.writeHead(200, { 'content-type': 'text/event-stream' })
  reply.raw.write('data: {"object":"chat.completion.chunk","choices":[{"delta":{"content":"Hi"}}]}\n\n')
})
const upstream = await model.listen({ host: '127.0.0.1', port: 0 })
t.teardown(() => model.close())

async function startGateway(t, routes, skewMs) {
  const child = fork(
    new URL('../support/valkey-gateway.ts', import.meta.url),
    [JSON.stringify({ upstream, routes, skewMs })],
    {
      execArgv: ['--import', 'tsx'],
      env: { ...process.env, NODE_OPTIONS: '' }
    }
  )
  t.teardown(() => child.kill('SIGKILL'))
  const [url] = await Promise.race([once(child, 'message'), once(child, 'exit')])
  if (typeof url !== 'string') throw new Error('The gateway did not start')
  const send = (prefix, body) =>
    fetch(`${url}${prefix}/v1/chat/completions`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ model: 'm', messages: [], ...body })
    })
  return {
    child,
    send,
    async call(prefix) {
      const response = await send(prefix)
      await response.text()
      return {
        status: response.status,
        remaining: Number(response.headers.get('x-ratelimit-remaining-tokens'))
      }
    },
    metrics: async () => (await fetch(`${url}/metrics`)).text()
  }
}

const backendOf = ({ url }, more) => ({
  kind: 'valkey',
  url,
  connect_timeout: '60s',
  operation_timeout: '60s',
  ...more
})
const limit = (backend, ...rules) => [{ filter: 'token_rate_limit', backend, rules }]
const rule = (more) => ({ name: 'all', reserved_tokens: 10, ...more })
const hourly = (capacity, more) => rule({ algorithm: 'sliding_window', window: '1h', capacity, ...more })

await t.test('four gateways, two with clocks an hour off, admit exactly what one key holds', async (t) => {
  const backend = backendOf(await startValkey(t))
  const routes = {
    '/window': limit(backend, hourly(7000)),
    '/bucket': limit(backend, rule({ algorithm: 'token_bucket', refill_rate: 0.001, capacity: 7000 })),
    '/requests': [{ filter: 'rate_limit', mode: 'global', rate: 0.0001, burst: 700, backend }]
  }
  const gateways = await Promise.all([0, 0, HOUR, -HOUR].map((skewMs) => startGateway(t, routes, skewMs)))
  for (const prefix of Object.keys(routes)) {
    const statuses = {}
    const caller = async (_, index) => {
      for (let call = 0; call < 10; call++) {
        const { status } = await gateways[index % 4].call(prefix)
        statuses[status] = (statuses[status] ?? 0) + 1
      }
    }
    await Promise.all(Array.from({ length: 200 }, caller))
    t.same(statuses, { 200: 700, 429: 1300 }, prefix)
  }
})

await t.test(
  'a stream outlives its lease, and is an orphan at its estimate once its gateway is killed',
  async (t) => {
    const budgets = [
      { name: 'tokens', algorithm: 'sliding_window', window: '1h', capacity: 1000 },
      { name: 'parallel', algorithm: 'concurrency', capacity: 1 }
    ]
    const routes = {
      '/llm': limit(
        backendOf(await startValkey(t)),
        rule({ reserved_tokens: 100, reservation_timeout: '3s', budgets })
      )
    }
    const [doomed, survivor] = await Promise.all([startGateway(t, routes), startGateway(t, routes)])
    const stream = await doomed.send('/llm', { stream: true })
    const ending = stream.text().catch(() => 'cut')
    const statuses = new Set()
    const until = performance.now() + 4000
    await eventually(
      async () => statuses.add((await survivor.call('/llm')).status) && performance.now() > until
    )
    t.same([...statuses], [429])

    doomed.child.kill('SIGKILL')
    t.equal(await ending, 'cut')
    await eventually(async () => (await survivor.call('/llm')).status === 200)
    t.match(await survivor.call('/llm'), { status: 200, remaining: 1000 - 100 - 10 - 100 })
    t.match(await survivor.metrics(), /^praxis_trl_reservations_total\{rule="all",result="orphaned"\} 1$/m)
  }
)

await t.test(
  'with the store down or frozen, `closed` answers 503, and `open` admits and charges later',
  async (t) => {
    const server = await spawnValkey(t, { stopped: true })
    const backend = (on_failure) =>
      backendOf(server, { connect_timeout: '1s', operation_timeout: '1s', on_failure })
    const gateway = await startGateway(t, {
      '/closed': limit(backend('closed'), hourly(1000)),
      '/open': limit(backend('open'), hourly(1000, { reserved_tokens: 100 }))
    })
    const statuses = async () =>
      (await Promise.all([gateway.call('/closed'), gateway.call('/open')])).map(({ status }) => status)
    const resumed = () => eventually(async () => (await gateway.call('/closed')).status === 200)
    t.same(await statuses(), [503, 200])
    await server.start()
    await resumed()
    server.freeze()
    t.same(await statuses(), [503, 200])
    server.thaw()
    await resumed()
    t.same(await gateway.call('/open'), { status: 200, remaining: 1000 - 10 - 10 - 100 })
    const metrics = await gateway.metrics()
    t.match(metrics, /^praxis_trl_fail_open_admissions_total\{.*outcome="bypassed"\} 1$/m)
    t.match(metrics, /^praxis_trl_fail_open_admissions_total\{.*outcome="unconfirmed"\} 1$/m)
  }
)

await t.test('usage survives a restart with another window, capacity and rule order', async (t) => {
  const backend = backendOf(await startValkey(t))
  const other = hourly(50, { name: 'other', match: { headers: { 'x-plan': 'other' } } })
  const ours = { match: { headers: { 'content-type': 'application/json' } } }
  const [before, after] = await Promise.all([
    startGateway(t, { '/llm': limit(backend, other, hourly(100, ours)) }),
    startGateway(t, { '/llm': limit(backend, hourly(500, { ...ours, window: '7h' }), other) })
  ])
  t.same(await before.call('/llm'), { status: 200, remaining: 90 })
  t.same(await after.call('/llm'), { status: 200, remaining: 480 })
})
