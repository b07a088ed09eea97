import t from 'tap'
import { send, startProxy, tokenFilter, uses } from '../support/proxy.js'

const roomy = (rule, filter) => tokenFilter({ capacity: 1_000_000, ...rule }, filter)
const inputOf = (body, bytesPerToken = 4) => Math.ceil(JSON.stringify(body).length / bytesPerToken)

async function estimator(t, rule, filter) {
  const proxy = await startProxy(t, { filters: [roomy(rule, filter)] })
  const estimate = async (body, options) => {
    await proxy.post(body, options)
    return proxy.records.at(-1).estimate
  }
  return { ...proxy, estimate }
}

t.test('fixed and reserved_tokens hold one figure, whatever the weights', async (t) => {
  const fixed = await estimator(t, {
    estimation: { strategy: 'fixed', fallback_estimate: 100, multiplier: 1.1 }
  })
  t.equal(await fixed.estimate({ max_tokens: 5 }), 110)
  const reserved = await estimator(t, { reserved_tokens: 200, weights: { input: 2, output: 3 } })
  t.equal(await reserved.estimate({ max_tokens: 5 }), 200)
})

t.test("max_tokens reads every API's cap, the largest, times the choices", async (t) => {
  const { estimate } = await estimator(t, { estimation: { strategy: 'max_tokens', fallback_estimate: 7 } })
  const bodies = [
    { max_tokens: 60 },
    { max_completion_tokens: 60 },
    { max_output_tokens: 60 },
    { generationConfig: { maxOutputTokens: 60 } },
    { inferenceConfig: { maxTokens: 60 } },
    { options: { num_predict: 60 } },
    { max_tokens: 1, max_completion_tokens: 60 },
    { max_tokens: 20, n: 3 },
    { max_tokens: 20, best_of: 3 },
    { generationConfig: { maxOutputTokens: 30, candidateCount: 2 } },
    '{"max_tokens":60,"max_tokens":1}',
    '{"max\\u005ftokens":60}'
  ]
  for (const body of bodies) t.equal(await estimate(body), 60, JSON.stringify(body))
  for (const cap of [-1, 0, '100', null]) t.equal(await estimate({ max_tokens: cap }), 7, `${cap} is no cap`)
  t.equal(await estimate('{"max_tokens":60,'), 7, 'malformed JSON goes on the fallback')
})

t.test('odd caps credit nothing and store no NaN', async (t) => {
  const { post } = await startProxy(t, { filters: [tokenFilter({ estimation: { strategy: 'max_tokens' } })] })
  const statuses = []
  for (const cap of [-1, 0, 1.5, '100', null, 1e308])
    statuses.push((await post({ max_tokens: cap, n: 1e308 })).status)
  for (const cap of [-1, 1.5]) statuses.push((await post({ max_tokens: cap })).status)
  t.same(statuses, [200, 200, 429, 200, 200, 429, 200, 200])
  t.equal((await post({})).remaining, 1000 - 6 * 30)
})

t.test('input_plus_max_tokens uses the real size, with or without content-length', async (t) => {
  const { estimate } = await estimator(t, {
    estimation: { strategy: 'input_plus_max_tokens', bytes_per_token: 3, multiplier: 1.5 }
  })
  const body = { max_tokens: 100, prompt: 'word '.repeat(200) }
  const expected = Math.ceil((inputOf(body, 3) + 100) * 1.5)
  t.equal(await estimate(body), expected)
  t.equal(await estimate(body, { headers: { 'transfer-encoding': 'chunked' } }), expected)
})

t.test('model_scaled multiplies by the model that the provider will use', async (t) => {
  const { estimate } = await estimator(t, {
    estimation: {
      strategy: 'model_scaled',
      model_multipliers: { large: 4, small: 0.5 },
      default_multiplier: 2
    }
  })
  t.equal(await estimate({ model: 'large', max_tokens: 10 }, { headers: { 'x-model': 'small' } }), 40)
  t.equal(await estimate({ max_tokens: 10 }, { headers: { 'x-model': 'small' } }), 5)
  t.equal(
    await estimate(
      { model: 'small', max_tokens: 10 },
      { path: '/openai/deployments/large/chat/completions' }
    ),
    40
  )
  t.equal(await estimate({ model: 'constructor', max_tokens: 10 }), 20)
})

t.test('without an estimation a rule holds the input and the cap, by its weights', async (t) => {
  const { estimate } = await estimator(t)
  t.equal(await estimate({ max_tokens: 50 }), inputOf({ max_tokens: 50 }) + 50)
  t.equal(await estimate({}), 1 + 1024)
  t.equal(await estimate({}, { path: '/v1/embeddings' }), 1, 'embeddings have no output')
  const weighted = await estimator(t, { weights: { input: 2, output: 3, reasoning: 4 } })
  t.equal(await weighted.estimate({ max_tokens: 50 }), inputOf({ max_tokens: 50 }) * 2 + 200)
  const small = await estimator(t, { capacity: 1000 })
  t.equal(await small.estimate({}), 1 + 100, 'at most a tenth of the capacity is guessed')
})

t.test('inline media and uploads count a flat figure', async (t) => {
  const { estimate } = await estimator(t)
  const image = (bytes) => ({
    max_tokens: 1,
    messages: [
      {
        content: [
          {
            type: 'image_url',
            image_url: { url: `data:image/png;base64,${Buffer.alloc(bytes, 'x1').toString('base64')}` }
          }
        ]
      }
    ]
  })
  const small = await estimate(image(30_000))
  t.ok(small > 1000 && small < 1100)
  t.equal(await estimate(image(3_000_000)), small)
  const upload = {
    path: '/v1/audio/transcriptions',
    headers: { 'content-type': 'multipart/form-data; boundary=b' }
  }
  t.equal(await estimate(`--b\r\n${'x'.repeat(500_000)}`, upload), 1000 + 1024)
})

t.test('a request with no estimate needs budget left and is charged what it used', async (t) => {
  const { post } = await startProxy(t, {
    filters: [tokenFilter({ estimation: { strategy: 'max_tokens' } })],
    handle: uses({ input: 400, output: 200 })
  })
  t.same([(await post()).remaining, (await post()).remaining, (await post()).status], [1000, 400, 429])
})

t.test('adaptive learns the output and the cached share of each model, within the cap', async (t) => {
  const { estimate, upstream, url } = await estimator(t, { estimation: { strategy: 'adaptive' } })
  const body = { model: 'a', max_tokens: 5000, prompt: 'x '.repeat(2000) }
  t.equal(await estimate(body), inputOf(body) + 5000, 'it starts from the cap')
  for (let call = 0; call < 70; call++) await send(url, { body })
  t.equal(await estimate(body), inputOf(body) + 20)
  t.equal(await estimate({ ...body, max_tokens: 10 }), inputOf({ ...body, max_tokens: 10 }) + 10)
  t.equal(await estimate({ ...body, model: 'b' }), inputOf(body) + 5000)

  const cached = await estimator(t, { estimation: { strategy: 'adaptive' }, weights: { cached_input: 0 } })
  cached.upstream.handle = uses({ input: 250, cached_input: 750, output: 20 })
  for (let call = 0; call < 70; call++) await send(cached.url, { body })
  t.equal(await cached.estimate(body), Math.ceil(inputOf(body) / 4) + 20)
  t.equal(upstream.requests.length, 74)
})

t.test('the cost is the weighted sum, rounded up once and without float excess', async (t) => {
  const cost = async (usage, weights, defaults) => {
    const filters = [roomy({ weights }, { default_weights: defaults })]
    const { post, records } = await startProxy(t, { filters, handle: uses(usage) })
    await post()
    return records[0].cost
  }
  t.equal(await cost({ input: 100 }, { input: 0.07 }), 7)
  t.equal(await cost({ input: 1, output: 1 }, { input: 0.3, output: 0.3 }), 1)
  t.equal(await cost({ input: 1000, cached_input: 8000, output: 1000 }, { cached_input: 0 }), 2000)
  const ones = { input: 1, cached_input: 1, cache_write: 1, output: 1, reasoning: 1 }
  t.equal(
    await cost(
      ones,
      { cached_input: 10, output: 1000 },
      { cached_input: 5, cache_write: 100, reasoning: 1e4 }
    ),
    11111
  )
})
