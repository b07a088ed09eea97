import { once } from 'node:events'
import { Agent } from 'node:http'
import { text } from 'node:stream/consumers'
import { Registry } from 'prom-client'
import t from 'tap'
import { createGateway } from '../../lib/gateway/index.js'
import { openaiChatStream } from '../support/provider-fixtures.js'
import { open, startUpstream, until, uses } from '../support/proxy.js'
import { consumer, kong, serve, tempFile, tokenPlugin } from './support.js'

const STREAM = openaiChatStream({ texts: ['Tides ', 'rise ', 'twice.'], usage: { input: 10, output: 20 } })
const BODY = { model: 'gpt-test', max_tokens: 500, stream: true, stream_options: { include_usage: true } }
const ADA = { apikey: 'ada-key' }

const file = (rule, fields) =>
  kong({
    consumers: [consumer('ada')],
    plugins: [{ name: 'key-auth' }, tokenPlugin(rule, { key: 'authenticated_subject' })],
    ...fields
  })

/** The upstream sends each stream's first events, and the rest on `finish`. */
function stall(_request, response) {
  response.writeHead(200, STREAM.headers).write(Buffer.concat(STREAM.chunks.slice(0, 2)))
}
const finish = ({ response }) => response.end(Buffer.concat(STREAM.chunks.slice(2)))
const openStream = async (url, options) =>
  (await once(open(url, { headers: ADA, body: BODY, ...options }), 'response'))[0]

t.test('a reload with 1,000 streams open drops none and keeps their usage', async (t) => {
  const gateway = await serve(t, file({ capacity: 200_000, reserved_tokens: 100 }), { logger: false })
  await gateway.chat(ADA)
  gateway.upstream.handle = stall
  const streams = await Promise.all(Array.from({ length: 1000 }, () => openStream(gateway.url)))

  const next = await startUpstream(t)
  const services = [{ url: next.url, routes: [{ paths: ['/'] }] }]
  gateway.write(file({ capacity: 300_000, reserved_tokens: 100 }, { services }))
  await gateway.app.gateway.reload()
  t.equal((await gateway.chat(ADA)).remaining, 300_000 - 30 - 1000 * 100 - 100, 'the holds carry over')
  t.equal(next.requests.length, 1, 'new calls go to the new upstream')

  gateway.upstream.requests.slice(1).forEach(finish)
  const whole = Buffer.concat(STREAM.chunks).toString()
  t.equal((await Promise.all(streams.map(text))).filter((body) => body === whole).length, 1000)
  t.equal((await gateway.chat(ADA)).remaining, 300_000 - 1002 * 30 - 100)
})

t.test('a broken file leaves the running configuration as it was', async (t) => {
  const gateway = await serve(t, file({ reserved_tokens: 100 }))
  await gateway.chat(ADA)
  // This fault is found only when the budgets are opened, after the first has shortened the window.
  const shorter = tokenPlugin({ window: '1s' }, { key: 'authenticated_subject' })
  const twin = tokenPlugin({}, { name: 'token_rate_limit@global' })
  const colliding = kong({ plugins: [shorter, { ...twin, route: 'all' }] })
  for (const broken of ['services: [', '', colliding]) {
    gateway.write(broken)
    await t.rejects(gateway.app.gateway.reload(), { code: 'PRAXIS_INVALID_CONFIG' })
  }
  gateway.clock.advance(60_000)
  t.match(await gateway.chat(ADA), { status: 200, remaining: 870 })
  t.equal((await gateway.chat()).status, 401)
})

t.test('a reload revokes a key, and leaves one series for each gauge', async (t) => {
  const plugins = [{ name: 'key-auth' }, { name: 'rate-limiting', config: { minute: 5 } }, tokenPlugin()]
  const gateway = await serve(t, kong({ consumers: [consumer('ada')], plugins }))
  await gateway.chat(ADA)
  gateway.write(
    kong({ consumers: [{ username: 'ada', keyauth_credentials: [{ key: 'new-key' }] }], plugins })
  )
  await Promise.all([gateway.app.gateway.reload(), gateway.app.gateway.reload()])
  t.equal((await gateway.chat(ADA)).status, 401)
  t.equal((await gateway.chat({ apikey: 'new-key' })).headers['ratelimit-remaining'], '3')
  t.match(
    await (await fetch(`${gateway.adminUrl}/metrics`)).text(),
    /^praxis_trl_active_keys\{rule="all"\} 1$/m
  )
})

t.test(
  'stopping fails readiness, and waits for an open stream but not for its idle connection',
  async (t) => {
    const gateway = await serve(t, file(), { handle: stall, drainTimeoutMs: 3_600_000 })
    const agent = new Agent({ keepAlive: true })
    const stream = await openStream(gateway.url, { agent })
    const status = async (path) => (await fetch(gateway.adminUrl + path)).status
    t.equal(await status('/readyz'), 200)

    const stopped = gateway.stop()
    t.same([await status('/readyz'), await status('/livez'), await status('/metrics')], [503, 200, 200])
    finish(gateway.seen())
    t.match(await text(stream), '[DONE]')
    await stopped
    t.match(gateway.records, [{ cost: 30 }])
  }
)

t.test('at the deadline open streams end, and are charged what was observed', async (t) => {
  const gateway = await serve(t, file(), { handle: stall, drainTimeoutMs: 100 })
  const stream = await openStream(gateway.url)
  await Promise.all([t.rejects(text(stream), { code: 'ECONNRESET' }), gateway.stop()])
  const [{ cost }] = gateway.records
  t.ok(cost > 0 && cost < 500, `${cost} tokens: neither free nor the whole cap`)
  await until(() => gateway.seen().response.destroyed)
})

t.test('stopping waits for the answer to a client that has left', async (t) => {
  const gateway = await serve(t, file(), { handle: () => {}, drainTimeoutMs: 3_600_000 })
  const request = open(gateway.url, { headers: ADA, body: { max_tokens: 500 } })
  const seen = await until(gateway.seen)
  request.destroy()
  const stopped = gateway.stop()
  await once(gateway.app.server, 'close')
  uses({ input: 1, output: 2 })(seen, seen.response)
  await stopped
  t.match(gateway.records, [{ cost: 3 }])
})

t.test('the admin API is there only with a token, which health and metrics do not need', async (t) => {
  const statusOf = async ({ adminUrl }, path, headers) => (await fetch(adminUrl + path, { headers })).status
  const [without, guarded] = [
    await serve(t, file()),
    await serve(t, file(), { adminToken: 'a-long-enough-token' })
  ]
  t.equal(await statusOf(without, '/api/rules'), 404)
  t.same(
    [
      await statusOf(guarded, '/api/rules'),
      await statusOf(guarded, '/api/rules', { authorization: 'Bearer a-long-enough-token' })
    ],
    [401, 200]
  )
  for (const path of ['/livez', '/readyz', '/metrics']) t.equal(await statusOf(guarded, path), 200, path)
})

t.test('createGateway gives a Fastify instance that takes more routes', async (t) => {
  const upstream = await startUpstream(t)
  const app = createGateway((await tempFile(t, file())).file, {
    env: { UPSTREAM: upstream.url },
    logger: false,
    registry: new Registry()
  })
  t.teardown(() => app.close())
  app.get('/health', async () => 'fine')
  t.equal((await app.inject('/health')).body, 'fine')
  t.equal((await app.inject('/v1/models')).statusCode, 401)
  const answer = await app.inject({
    method: 'POST',
    url: '/v1/chat/completions',
    headers: ADA,
    payload: { max_tokens: 5 }
  })
  t.equal(answer.json().usage.total_tokens, 30)
})
