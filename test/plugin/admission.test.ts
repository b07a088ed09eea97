import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { manualClock } from '../support/clock.js'
import { openaiChatStream } from '../support/provider-fixtures.js'
import { send, sends, startProxy, tokenFilter, until, uses } from '../support/proxy.js'

const hold = () => {}
const limitHeaders = ({ headers }) => Object.keys(headers).filter((name) => name.startsWith('x-ratelimit'))

onEachBackend(t, (t, backend) => {
  for (const budget of [{}, { algorithm: 'token_bucket', capacity: 1000, refill_rate: 0.001 }]) {
    t.test(
      `200 calls at once that each reserve 100 of 1,000 admit 10: ${budget.algorithm ?? 'sliding_window'}`,
      async (t) => {
        const filters = [tokenFilter({ ...budget, reserved_tokens: 100 }, { backend: backend() })]
        const { post, upstream } = await startProxy(t, { filters, handle: hold })
        const statuses = []
        const calls = Array.from({ length: 200 }, () => post().then(({ status }) => statuses.push(status)))
        await until(() => statuses.length + upstream.requests.length === 200)
        t.equal(upstream.requests.length, 10)
        t.same(new Set(statuses), new Set([429]))
        for (const { response } of upstream.requests) response.end()
        await Promise.all(calls)
      }
    )
  }

  t.test('a call that can never fit is refused for good, and holds nothing', async (t) => {
    const { post } = await startProxy(t, { filters: [tokenFilter({}, { backend: backend() })] })
    const refused = await post({ max_tokens: 999_999_999 })
    t.has(refused, { status: 429, remaining: 1000, headers: { 'x-should-retry': 'false' } })
    t.match(refused.json().error, { code: 'insufficient_quota', message: /rule "all", so it can never fit/ })
    t.equal((await post()).status, 200)
  })

  t.test('when only open holds are in the way, the wait is a few seconds', async (t) => {
    const filters = [tokenFilter({ reserved_tokens: 1000 }, { backend: backend() })]
    const { post, upstream } = await startProxy(t, { filters, handle: hold })
    const first = post()
    await until(() => upstream.requests.length === 1)
    const { headers } = await post()
    t.same([headers['retry-after'], headers['x-should-retry']], ['2', undefined])
    upstream.requests[0].response.end()
    await first
  })

  t.test('the reservation cap refuses a call until another has settled', async (t) => {
    const filters = [tokenFilter({}, { max_reservations: 1, backend: backend() })]
    const { post, upstream, logs } = await startProxy(t, { filters, handle: hold })
    const first = post()
    await until(() => upstream.requests.length === 1)
    t.equal((await post()).status, 429)
    t.ok(logs.some(({ outcome }) => outcome === 'reservation_capacity'))
    upstream.handle = uses({ input: 1 })
    upstream.requests[0].response.end()
    await first
    t.equal((await post()).status, 200)
  })

  t.test('only keys with usage count toward max_keys', async (t) => {
    const filters = [tokenFilter({}, { key: { header: 'x-k' }, max_keys: 2, backend: backend() })]
    const { post, upstream } = await startProxy(t, {
      filters,
      handle: (_, response) => response.writeHead(404).end()
    })
    const call = async (key) => (await post({}, { headers: { 'x-k': key } })).status
    for (const invented of ['i1', 'i2', 'i3']) t.equal(await call(invented), 404)
    upstream.handle = uses({ input: 1 })
    t.same([await call('a'), await call('b'), await call('c'), await call('a')], [200, 200, 429, 200])
  })
})

t.test('Retry-After is when the call will fit, and a long wait tells SDKs not to sleep', async (t) => {
  for (const [window, isLong] of [
    ['1m', false],
    ['1h', true]
  ]) {
    const clock = manualClock()
    const filters = [tokenFilter({ window, reserved_tokens: 500 })]
    const { post } = await startProxy(t, { filters, clock, handle: uses({ input: 600 }) })
    await post()
    const { headers, json } = await post()
    t.equal(headers['x-should-retry'], isLong ? 'false' : undefined)
    t.equal(json().error.code, isLong ? 'insufficient_quota' : 'rate_limit_exceeded')
    t.equal(headers['x-ratelimit-reset-tokens'], headers['retry-after'])
    clock.advance(headers['retry-after'] * 1000 - 1001)
    t.equal((await post()).status, 429)
    clock.advance(1001)
    t.equal((await post()).status, 200)
  }
})

t.test('a token bucket goes into debt, and refills from there', async (t) => {
  const clock = manualClock()
  const filters = [
    tokenFilter({ algorithm: 'token_bucket', capacity: 100, refill_rate: 10, reserved_tokens: 50 })
  ]
  const { post } = await startProxy(t, { filters, clock, handle: uses({ output: 300 }) })
  await post()
  t.has(await post(), { status: 429, remaining: 0, headers: { 'retry-after': '25' } })
  clock.advance(25_000)
  t.equal((await post()).status, 200)
})

t.test("the limit headers replace the provider's, streamed or not", async (t) => {
  const { post, upstream } = await startProxy(t, { filters: [tokenFilter({ reserved_tokens: 100 })] })
  const plain = await post()
  const stream = openaiChatStream()
  upstream.handle = sends({
    ...stream,
    headers: { ...stream.headers, 'x-ratelimit-limit-tokens': '30000000' }
  })
  const streamed = await post({ stream: true })
  t.equal(limitHeaders(plain).length, 3)
  t.same(limitHeaders(streamed), limitHeaders(plain))
  t.has(streamed.headers, { 'x-ratelimit-limit-tokens': '1000', 'x-ratelimit-remaining-tokens': '870' })
})

t.test('calls that generate nothing hold nothing, need no identity and cost nothing', async (t) => {
  const filters = [tokenFilter({ capacity: 75, reserved_tokens: 1 }, { key: 'authenticated_subject' })]
  const { url, metric } = await startProxy(t, { filters })
  const calls = [
    ...Array(76).fill({ method: 'GET', path: '/v1/models' }),
    { method: 'OPTIONS', headers: { origin: 'http://a.test', 'access-control-request-method': 'POST' } },
    { path: '/v1/messages/count_tokens', body: {} },
    { path: '/v1beta/models/gemini-test:countTokens', body: {} },
    { path: '/v1/files', body: 'bytes' },
    { path: '/v1/responses/resp_1/cancel' },
    { method: 'GET', path: '/v1/responses/resp_1' }
  ]
  const statuses = new Set()
  for (const call of calls) statuses.add((await send(url, call)).status)
  t.same([...statuses], [200])
  t.equal(await metric('tokens_reserved_total'), 0)
  t.equal((await send(url, { method: 'GET', path: '/anything' })).status, 401, 'any other call is limited')
  t.equal((await send(url, { path: '/v1/files/../chat/completions', body: {} })).status, 401)
})

t.test('calls that cannot be metered are refused, or let through at their estimate', async (t) => {
  const calls = {
    batch: [403, { path: '/v1/batches', body: {} }],
    background: [403, { path: '/v1/responses', body: { background: true } }],
    websocket: [
      426,
      { method: 'GET', path: '/v1/models', headers: { upgrade: 'WebSocket', connection: 'upgrade' } }
    ]
  }
  const strict = await startProxy(t, { filters: [tokenFilter({ reserved_tokens: 100 })], onUsage: undefined })
  for (const [kind, [status, call]] of Object.entries(calls)) {
    t.match(await send(strict.url, call), { status, text: `allow_unmetered: [${kind}]` })

    const filters = [tokenFilter({ reserved_tokens: 100 }, { allow_unmetered: [kind] })]
    const { url, settled } = await startProxy(t, { filters, handle: uses({}) })
    t.equal((await send(url, call)).status, 200)
    t.has(await settled(), [{ cost: 100 }], kind)
  }
  t.equal(strict.upstream.requests.length, 0)
})
