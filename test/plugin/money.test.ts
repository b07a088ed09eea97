import { calcPrice } from '@pydantic/genai-prices'
import t from 'tap'
import { startProxy, tokenFilter, uses } from '../support/proxy.js'

const dollars = (capacity, filter) => [tokenFilter({ unit: 'usd', capacity }, filter)]

t.test('list prices agree with the catalogue, cached, reasoning and long prompts included', async (t) => {
  const { post, upstream, records } = await startProxy(t, { filters: dollars(1000) })
  const calls = [
    ['gpt-5', 'openai'],
    ['gpt-4o-mini-2024-07-18', 'openai'],
    ['text-embedding-3-small', 'openai', '/v1/embeddings'],
    ['claude-sonnet-4-5', 'anthropic', '/v1/messages'],
    ['gemini-2.5-pro', 'google', '/v1beta/models/gemini-2.5-pro:generateContent'],
    [
      'us.anthropic.claude-3-5-sonnet-20241022-v2:0',
      'aws',
      '/model/us.anthropic.claude-3-5-sonnet-20241022-v2%3A0/converse'
    ]
  ]
  for (const [model, providerId, path] of calls) {
    for (const input of [1000, 194_000, 194_001]) {
      upstream.handle = uses({ input, cached_input: 4000, cache_write: 2000, output: 300, reasoning: 700 })
      await post({ model }, { path })
      const usage = {
        input_tokens: input + 6000,
        cache_read_tokens: 4000,
        cache_write_tokens: 2000,
        output_tokens: 1000
      }
      const expected = calcPrice(usage, model, { providerId }).total_price
      t.ok(expected > 0 && Math.abs(records.pop().usd - expected) <= 1e-9, `${model}, ${input}`)
    }
  }
})

t.test('own prices come first: a name, then the first glob; zero is allowed', async (t) => {
  const prices = {
    'gpt-*': { input: 1, output: 1 },
    'GPT-5': { input: 3, output: 3 },
    '*': { input: 0, output: 0 }
  }
  const { post, records } = await startProxy(t, { filters: dollars(1, { prices }) })
  for (const model of ['gpt-5', 'gpt-4o', 'local']) await post({ model })
  t.same(
    records.map(({ usd }) => usd),
    [0.00009, 0.00003, 0]
  )
})

t.test('price_provider says whose list applies', async (t) => {
  const model = 'llama-3.3-70b-versatile'
  const { post, records } = await startProxy(t, { filters: dollars(1, { price_provider: 'groq' }) })
  await post({ model })
  const expected = calcPrice({ input_tokens: 10, output_tokens: 20 }, model, {
    providerId: 'groq'
  }).total_price
  t.ok(Math.abs(records[0].usd - expected) <= 1e-9)
})

t.test('a model without a token price is refused, never free', async (t) => {
  const { post, upstream } = await startProxy(t, { filters: dollars(1) })
  for (const model of ['invented-model', 'whisper-1', 'x'.repeat(1_000_000)]) {
    const { status, text } = await post({ model }, { headers: { 'x-model': 'gpt-4o-mini' } })
    t.ok(status === 403 && text.includes('has no price') && text.length < 1000)
  }
  t.match(await post({}), { status: 400, text: 'must name a model' })
  t.equal(upstream.requests.length, 0)
})

t.test('a money budget holds the priced estimate, and refuses in dollars', async (t) => {
  const filters = dollars(0.01, { prices: { m: { input: 0, output: 10 } } })
  const { post } = await startProxy(t, { filters, handle: uses({ output: 700 }) })
  t.has((await post({ model: 'm', max_tokens: 900 })).headers, { 'x-ratelimit-remaining-usd': '0.001' })
  t.match(
    (await post({ model: 'm', max_tokens: 301 })).json().error.message,
    /needs 0.00301 US dollars.* 0.003 of 0.01 left/
  )
  t.equal((await post({ model: 'm', max_tokens: 300 })).status, 200)
})
