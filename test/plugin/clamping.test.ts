import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { startProxy, tokenFilter, uses } from '../support/proxy.js'

const HEADER = 'x-ratelimit-clamped-max-tokens'

/** Input is free, so that the cap is all that a call holds. */
async function clamping(t, rule = {}, filter = {}, options = {}) {
  const filters = [tokenFilter({ clamp_max_tokens: {}, weights: { input: 0 }, ...rule }, filter)]
  const proxy = await startProxy(t, { filters, handle: uses({}), ...options })
  return { ...proxy, sent: () => JSON.parse(proxy.upstream.requests.pop().body) }
}

onEachBackend(t, (t, backend) => {
  t.test('calls at once that use their whole caps never overshoot, weights included', async (t) => {
    const handle = ({ body }, response) => {
      const { max_tokens: cap, n } = JSON.parse(body)
      uses({ reasoning: cap * n })(undefined, response)
    }
    const rule = {
      capacity: 10_000,
      weights: { input: 0, output: 2, reasoning: 3 },
      estimation: { strategy: 'adaptive' }
    }
    const { post, metric } = await clamping(t, rule, { backend: backend() }, { handle })
    const responses = await Promise.all(Array.from({ length: 40 }, () => post({ max_tokens: 300, n: 2 })))
    t.equal(await metric('tokens_reconciled_total'), 9996)
    t.same(
      responses.flatMap(({ headers }) => headers[HEADER] ?? []),
      ['166']
    )
  })
})

t.test("each API's own cap is lowered to what is left, and a header says so", async (t) => {
  const calls = {
    '/v1/chat/completions': (cap) => ({ max_completion_tokens: cap, max_tokens: cap }),
    '/v1/completions': (cap) => ({ max_tokens: cap }),
    '/v1/responses': (cap) => ({ max_output_tokens: cap }),
    '/v1/messages': (cap) => ({ max_tokens: cap }),
    '/v1beta/models/m:generateContent': (cap) => ({ generationConfig: { maxOutputTokens: cap } }),
    '/model/m/converse': (cap) => ({ inferenceConfig: { maxTokens: cap } }),
    '/v2/chat': (cap) => ({ max_tokens: cap }),
    '/api/chat': (cap) => ({ options: { num_predict: cap } })
  }
  for (const proxyPayloads of [true, false]) {
    for (const [path, body] of Object.entries(calls)) {
      const { post, sent } = await clamping(t, {}, {}, { proxy: { proxyPayloads } })
      t.equal((await post(body(50_000), { path })).headers[HEADER], '1000')
      t.same(sent(), body(1000), path)
    }
  }
})

t.test('a call that fits is left alone, and one without a cap gets the default', async (t) => {
  const { post, sent } = await clamping(t, { capacity: 1e6 })
  t.equal((await post({ max_tokens: 50_000 })).headers[HEADER], undefined)
  t.same(sent(), { max_tokens: 50_000 })
  t.equal((await post({})).headers[HEADER], '4096')
  t.same(sent(), { max_completion_tokens: 4096 })
  await post({}, { path: '/v1/embeddings' })
  t.same(sent(), {})
})

t.test('a cap that a lenient server would read from text cannot slip past', async (t) => {
  const { post, sent } = await clamping(t)
  await post({ max_tokens: '50000' })
  t.same(new Set(Object.values(sent())), new Set([1000]))
})

t.test("a cap in another API's field, which the provider would ignore, is made to bind", async (t) => {
  const { post, sent } = await clamping(t)
  await post({ options: { num_predict: 5 } })
  t.equal(sent().max_completion_tokens, 5)
})

t.test('it refuses rather than go below min, or below what the provider accepts', async (t) => {
  const withMin = await clamping(t, { clamp_max_tokens: { min: 256 } }, {}, { handle: uses({ output: 800 }) })
  await withMin.post({ max_tokens: 800 })
  t.match(await withMin.post({ max_tokens: 50_000 }), { status: 429, text: 'needs 256 tokens' })

  const { post, sent } = await clamping(t, { capacity: 2000 })
  const thinking = (budget) => ({ max_tokens: 50_000, thinking: { type: 'enabled', budget_tokens: budget } })
  t.equal((await post(thinking(2000), { path: '/v1/messages' })).status, 429)
  await post(thinking(1999), { path: '/v1/messages' })
  t.equal(sent().max_tokens, 2000)
})

t.test('the input is paid for first, and money clamps too', async (t) => {
  const rule = { unit: 'usd', capacity: 0.01 }
  const { post, sent } = await clamping(t, rule, { prices: { m: { input: 100, output: 10 } } })
  await post('{"model":"m","max_tokens":50000}')
  t.equal(sent().max_tokens, 920)
})

t.test('a signed request is refused instead of edited, and a shadow rule edits nothing', async (t) => {
  const { post } = await clamping(t)
  t.equal(
    (await post({ max_tokens: 50_000 }, { headers: { authorization: 'AWS4-HMAC-SHA256 a' } })).status,
    429
  )
  const shadow = await clamping(t, { enforcement: 'shadow' })
  t.equal((await shadow.post({ max_tokens: 50_000 })).headers[HEADER], undefined)
  t.same([shadow.sent(), await shadow.metric('shadow_denials_total')], [{ max_tokens: 50_000 }, 0])
})
