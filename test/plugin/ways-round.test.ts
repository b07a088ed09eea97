// What an ordinary API client can try in order to spend more than its budget allows.
import { once } from 'node:events'
import http from 'node:http'
import net from 'node:net'
import { gzipSync } from 'node:zlib'
import OpenAI from 'openai'
import t from 'tap'
import { WebSocket, WebSocketServer } from 'ws'
import { manualClock } from '../support/clock.js'
import { openaiChatStream } from '../support/provider-fixtures.js'
import { CHAT, open, send, startProxy, tokenFilter, until, uses } from '../support/proxy.js'

const SIGNED = { headers: { authorization: 'AWS4-HMAC-SHA256 Credential=a' } }
const texts = Array(400).fill(' tide')

/** Streams the text, lets `elapsedMs` pass, and ends without usage. */
async function withoutUsage(t, body, { elapsedMs = 0, ...options } = {}) {
  const clock = manualClock()
  const { headers, chunks } = openaiChatStream({ texts })
  const handle = (_request, response) => {
    clock.advance(elapsedMs)
    response.writeHead(200, headers).end(Buffer.concat(chunks.slice(0, -3)))
  }
  const { post, records } = await startProxy(t, {
    filters: [tokenFilter({ reserved_tokens: 1 })],
    clock,
    handle
  })
  await post(body, options)
  return records[0].output + records[0].reasoning
}

t.test('a cap that the provider may not apply does not bound the charge', async (t) => {
  t.equal(await withoutUsage(t, { max_tokens: 300 }), 300)
  for (const body of [
    { max_tokens: 300, max_completion_tokens: '5000' },
    { maxTokens: 300 },
    { max_tokens: 1 }
  ]) {
    t.ok((await withoutUsage(t, body)) > 350, JSON.stringify(body))
  }
})

t.test('keeping a stream from reporting its usage makes silent time dearer, not cheaper', async (t) => {
  const elapsedMs = 62_000
  t.equal(await withoutUsage(t, { stream: true }, { elapsedMs }), 60 * 40)
  t.equal(await withoutUsage(t, { stream: true }, { elapsedMs, ...SIGNED }), 60 * 250)
  t.equal(await withoutUsage(t, '{"stream":true} x', { elapsedMs }), 60 * 250)
})

t.test('a decoy cap holds no less than no cap, and each prompt of a list has its own output', async (t) => {
  for (const proxyPayloads of [true, false]) {
    const filters = [tokenFilter({ capacity: 1e6, weights: { input: 0 } })]
    const { post, records } = await startProxy(t, { filters, proxy: { proxyPayloads } })
    await post({ maxTokens: 1 })
    for (const prompt of [['a', 'b', 'c'], [[1, 2], [3]], [1, 2, 3], 'a']) {
      await post({ prompt, max_tokens: 10, n: 2 }, { path: '/v1/completions' })
    }
    t.same(
      records.map(({ estimate }) => estimate),
      [1024, 60, 40, 20, 20]
    )
  }
})

t.test('under clamping no call goes without a cap that binds', async (t) => {
  const filters = [tokenFilter({ capacity: 300, weights: { input: 0 }, clamp_max_tokens: {} })]
  const { post, upstream } = await startProxy(t, { filters, handle: uses({ input: 1 }) })
  await post({ max_tokens: 1, max_completion_tokens: '5000' })
  t.same(JSON.parse(upstream.requests.pop().body), { max_tokens: 1, max_completion_tokens: 1 })
  await post({ prompt: Array(50).fill('a'), max_tokens: 300 }, { path: '/v1/completions' })
  t.equal(JSON.parse(upstream.requests.pop().body).max_tokens, 6)
  t.match(await post({}, SIGNED), { status: 400, text: 'a cap of its own' })
  t.equal((await post('{"max_tokens":1} x')).status, 400)
  t.equal((await post({ max_tokens: 300 }, SIGNED)).status, 200)
})

t.test('a body that parsers read differently hides neither its cap nor its model', async (t) => {
  for (const proxyPayloads of [true, false]) {
    const filters = [tokenFilter({ capacity: 300, clamp_max_tokens: {} })]
    const { post } = await startProxy(t, { filters, proxy: { proxyPayloads } })
    for (const twin of ['MAX_TOKENS', 'max_token\u017f', 'Max\\u005ftokens'])
      t.equal((await post(`{"max_tokens":5,"${twin}":90000}`)).status, 400, twin)
    t.equal((await post({ options: { num_predict: 5, NUM_PREDICT: -1 } }, { path: '/api/chat' })).status, 400)
    t.equal((await post({ max_tokens: 5, Other: { MAX_TOKENS: 1 } })).status, 200)
  }

  const { post } = await startProxy(t, { filters: [tokenFilter({ match: { models: ['dear'] } })] })
  t.equal((await post('{"model":"dear","model":"free"}')).status, 400)
  const wide = (text) => Buffer.from(text, 'utf16le')
  const text = '{"model":"dear"}'
  const utf32 = wide([...text].join('\0') + '\0')
  for (const body of [
    wide(text),
    wide(`\ufeff${text}`),
    wide(text).swap16(),
    wide(`\ufeff${text}`).swap16(),
    wide(` ${text}`),
    utf32
  ]) {
    t.match(await post(body), { status: 415, text: 'UTF-8' })
    t.equal((await post(gzipSync(body), { headers: { 'content-encoding': 'gzip' } })).status, 415)
  }
})

t.test("a shadow rule's clamp does not shrink the hold on a hard budget", async (t) => {
  const budgets = [{ name: 'hard', algorithm: 'sliding_window', window: '1h', capacity: 1000 }]
  const filters = [tokenFilter({ capacity: 500, enforcement: 'shadow', clamp_max_tokens: {} }, { budgets })]
  const { post } = await startProxy(t, { filters })
  t.equal((await post({ max_tokens: 5000 })).status, 429)
  t.equal((await post({ max_tokens: 900 })).status, 200)
})

t.test('calls with a tiny cap do not teach adaptive to hold nothing', async (t) => {
  const filters = [
    tokenFilter({ capacity: 1e6, weights: { input: 0 }, estimation: { strategy: 'adaptive' } })
  ]
  const { post, records } = await startProxy(t, { filters, handle: uses({ output: 1 }) })
  for (let call = 0; call < 70; call++) await post({ max_tokens: 1 })
  await post({ max_tokens: 5000 })
  t.equal(records.at(-1).estimate, 5000)
})

t.test('a model call that names no model does not slip past the rules on models', async (t) => {
  for (const match of [{ models: ['gpt-*'] }, { cel: 'model.startsWith("gpt-")' }]) {
    const { url, upstream } = await startProxy(t, { filters: [tokenFilter({ match, capacity: 10 })] })
    const calls = [
      [400, { path: '/v1/responses', body: { prompt: { id: 'pmpt_1' } } }],
      [400, { path: '/v1/batches', body: {} }],
      [400, { method: 'GET', path: '/v1/realtime?model=gpt-realtime', headers: { upgrade: 'websocket' } }],
      [429, { path: '/engines/v1/chat/completions', body: { model: 'gpt-5', max_tokens: 50 } }]
    ]
    for (const [status, call] of calls) t.equal((await send(url, call)).status, status, call.path)
    t.equal(upstream.requests.length, 0)
    t.equal((await send(url, { method: 'GET', path: '/health' })).status, 200)
  }
})

t.test('no header name can make an expression fail', async (t) => {
  const filters = [tokenFilter({ match: { cel: '!("x-vip" in headers) && !has(attributes.vip)' } })]
  const { post, records } = await startProxy(t, { filters, attributes: () => ({ constructor: 'a' }) })
  await post({}, { headers: { constructor: 'x', toString: 'y' } })
  t.equal(records.length, 1)
})

t.test("the price is that of the model in the form or the tools, never x-model's", async (t) => {
  const prices = { free: { input: 0, output: 0 }, dear: { input: 100, output: 100 } }
  const filters = [tokenFilter({ unit: 'usd', capacity: 100 }, { prices, max_body_bytes: 1e6 })]
  const { url, post, records, upstream } = await startProxy(t, { filters })
  const client = new OpenAI({
    baseURL: `${url}/v1`,
    apiKey: 'test-key',
    maxRetries: 0,
    defaultHeaders: { 'x-model': 'free' }
  })
  const sound = 'sound'.repeat(100_000)
  await client.audio.transcriptions.create({ file: new File([sound], 'a.wav'), model: 'dear' })
  t.has(records.pop(), { model: 'dear', usd: 0.003 })
  t.ok(upstream.requests[0].body.includes(sound))
  await t.rejects(
    client.audio.transcriptions.create({ file: new File([sound, sound, sound], 'a.wav'), model: 'dear' })
  )

  const twice = new FormData()
  for (const model of ['free', 'dear']) twice.append('model', model)
  t.equal((await fetch(`${url}/v1/images/edits`, { method: 'POST', body: twice })).status, 400)
  t.equal((await post({}, { headers: { 'x-model': 'free' } })).status, 400)

  for (const key of ['model', 'mode\\u006c']) {
    await post(`{"model":"free","tools":[{"name":"a"},{"type":"advisor","${key}":"dear"}]}`, {
      path: '/v1/messages'
    })
    t.equal(records.pop().usd, 0.003)
  }
  t.match(await post({ model: 'free', tools: [{ model: 'unknown' }] }), { status: 403, text: 'unknown' })
})

t.test('work that goes on out of sight is refused, and a preflight with a body is not free', async (t) => {
  const { url, metric } = await startProxy(t, {
    filters: [tokenFilter({ reserved_tokens: 1 })],
    onUsage: undefined
  })
  for (const path of [
    '/v1/threads/t/runs',
    '/v1/threads/runs',
    '/v1beta/interactions',
    '/v1/batches/;a/;b',
    '/v1/evals/e/runs',
    '/v1/fine_tuning/jobs',
    '/v1beta/tunedModels',
    '/v1/sessions/s/events',
    '/v1/realtime/client_secrets',
    '/v1/realtime/sessions',
    '/v1/realtime/calls',
    '/v1/chatkit/sessions',
    '/v1alpha/auth_tokens'
  ]) {
    t.equal(
      (await send(url, { path, body: { background: path.endsWith('interactions') } })).status,
      403,
      path
    )
  }
  const headers = { 'access-control-request-method': 'POST', 'content-length': 2 }
  await send(url, { method: 'OPTIONS', headers, body: {} })
  t.equal(await metric('tokens_reserved_total'), 1)
})

t.test('a real WebSocket is refused, or costs its estimate when it is allowed', async (t) => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 })
  t.teardown(() => server.close())
  await once(server, 'listening')
  const proxy = { websocket: true, wsUpstream: `ws://127.0.0.1:${server.address().port}` }
  const connect = async (filter) => {
    const parts = await startProxy(t, { filters: [tokenFilter({ reserved_tokens: 100 }, filter)], proxy })
    return { ...parts, socket: new WebSocket(`${parts.url.replace('http', 'ws')}/v1/realtime`) }
  }
  t.match((await once((await connect()).socket, 'error'))[0].message, '426')

  const reached = once(server, 'connection')
  const { socket, settled } = await connect({ allow_unmetered: ['websocket'] })
  await Promise.all([once(socket, 'open'), reached])
  socket.close()
  t.has(await settled(), [{ cost: 100 }])
})

t.test(
  "an app's own route is not free for looking like a provider's, and a hook's report counts",
  async (t) => {
    const report = async (request) => request.praxis.reportUsage({ input: 400 })
    const { url, post, metric } = await startProxy(t, {
      filters: [tokenFilter({ reserved_tokens: 1 })],
      proxy: { preHandler: report },
      after: (app) => void app.get('/conversations/:id', report)
    })
    await send(url, { method: 'GET', path: '/conversations/1' })
    await post()
    t.equal(await metric('tokens_reconciled_total'), 400 + 400 + 30)
  }
)

t.test("a proxy's own rewriting loses neither include_usage nor the readable encodings", async (t) => {
  const rewriteRequestHeaders = (request) => ({ ...request.headers, 'api-key': 'provider-key' })
  const proxy = { prefix: '/chat', rewritePrefix: CHAT, replyOptions: { rewriteRequestHeaders } }
  const { post, upstream } = await startProxy(t, { filters: [tokenFilter()], proxy })
  await post({ stream: true }, { path: '/chat', ...SIGNED })
  t.same(JSON.parse(upstream.requests.pop().body).stream_options, { include_usage: true })
  await post({}, { path: '/chat', headers: { 'accept-encoding': 'zstd' } })
  t.equal(upstream.requests.pop().headers['accept-encoding'], 'identity')
})

t.test('a body of endless fields is refused, and one of bad escapes is not read on', async (t) => {
  const { post, records } = await startProxy(t, {
    filters: [tokenFilter({ estimation: { strategy: 'max_tokens' } })]
  })
  const fields = (field) =>
    post(gzipSync(`{${field.repeat(2e6)}"max_tokens":5}`), { headers: { 'content-encoding': 'gzip' } })
  t.match(await fields('"\\n":1,'), { status: 413, text: 'more than 500000 fields' })
  t.equal((await fields('"\\x":1,')).status, 200)
  t.equal(records[0].estimate, 0)
})

t.test('an absurd cap leaves the counters exact', async (t) => {
  const { post, metric } = await startProxy(t, {
    filters: [tokenFilter({ algorithm: 'concurrency', capacity: 1 })]
  })
  for (let call = 0; call < 3; call++) await post({ max_tokens: 1e300, n: 1e300 })
  t.equal((await metric('tokens_reserved_total')) - (await metric('tokens_refunded_total')), 90)
})

t.test('bodies that never reach the upstream, or never finish, give their room back', async (t) => {
  const clock = manualClock()
  const large = { prompt: 'x'.repeat(200_000) }
  let fail
  const getUpstream = (_request, base) =>
    new Promise((resolve, reject) => (fail ? resolve(base) : (fail = reject)))
  const { url, post, settled } = await startProxy(t, {
    filters: [tokenFilter({ reserved_tokens: 1, capacity: 1e6 }, { max_buffered_bytes: 300_000 })],
    clock,
    proxy: { handler: (_request, reply, path, options) => reply.from(path, { ...options, getUpstream }) }
  })
  const abandoned = open(url, { body: large })
  await until(() => fail)
  abandoned.destroy()
  await until(() => clock.hasTimer(600_000))
  fail(new Error('no route to the upstream'))
  await settled()
  t.equal((await post(large)).status, 200)

  const stalled = http.request(url + CHAT, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json' }
  })
  stalled.on('error', () => {}).write(JSON.stringify(large).slice(0, -1))
  await until(() => clock.hasTimer(300_000))
  clock.advance(300_000)
  t.equal((await once(stalled, 'response'))[0].resume().statusCode, 408)
  t.equal((await post(large)).status, 200)
})

t.test("a stranger's body is not buffered to find its model", async (t) => {
  const filters = [tokenFilter({ match: { models: ['gpt-*'] } }, { key: 'authenticated_subject' })]
  const { url } = await startProxy(t, { filters, subject: () => undefined })
  const socket = net.connect(new URL(url).port, '127.0.0.1')
  socket.write(
    `POST ${CHAT} HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: 1000\r\n\r\n{`
  )
  t.match(String(await once(socket, 'data')), /^HTTP\/1.1 401/)
  socket.destroy()
})
