import { gzipSync } from 'node:zlib'
import Anthropic from '@anthropic-ai/sdk'
import { ApiError } from '@google/genai'
import OpenAI from 'openai'
import t from 'tap'
import * as fixtures from '../support/provider-fixtures.js'
import { sends, startProxy, tokenFilter } from '../support/proxy.js'
import { sdkCalls } from '../support/sdks.js'

const usage = { input: 110, cached_input: 130, output: 190, reasoning: 230 }

/** As providers do: gzip when the client takes it. */
function negotiates(fixture) {
  const gzipped = {
    headers: { ...fixture.headers, 'content-encoding': 'gzip' },
    chunks: [gzipSync(Buffer.concat(fixture.chunks))]
  }
  return (request, response) =>
    sends(/gzip/.test(request.headers['accept-encoding']) ? gzipped : fixture)(request, response)
}

t.test('the official SDKs get their answers through the gateway, and are charged exactly', async (t) => {
  const { url, upstream, settled } = await startProxy(t, { filters: [tokenFilter({ capacity: 1e6 })] })
  const calls = sdkCalls(url)
  const joined = (pick) => (events) => events.map(pick).join('')
  const cases = [
    ['chat', fixtures.openaiChat, (answer) => answer.choices[0].message.content],
    ['chat', fixtures.openaiChatStream, joined((event) => event.choices[0].delta.content)],
    ['responses', fixtures.openaiResponses, (answer) => answer.output_text],
    ['responses', fixtures.openaiResponsesStream, joined((event) => event.delta)],
    ['messages', fixtures.anthropic, (answer) => answer.content[0].text],
    ['messages', fixtures.anthropicStream, joined((event) => event.delta?.text)],
    ['gemini', fixtures.gemini, (answer) => answer.text],
    ['gemini', fixtures.geminiStream, joined((event) => event.text)]
  ]
  for (const [index, [api, build, textOf]] of cases.entries()) {
    const fixture = build({ usage })
    upstream.handle = negotiates(fixture)
    t.equal(textOf(await calls[api](fixture.streamed)), 'Tides follow the moon.', api)
    t.has((await settled(index + 1))[index], { ...fixture.usage, cost: 660, model: 'test-model' })
  }
})

t.test("an empty budget raises the SDK's own error, with a useful message", async (t) => {
  const { url, post } = await startProxy(t, { filters: [tokenFilter({ capacity: 30, reserved_tokens: 30 })] })
  await post()
  const calls = sdkCalls(url)
  const errors = {
    chat: [OpenAI.RateLimitError, { code: 'insufficient_quota' }],
    messages: [Anthropic.RateLimitError, { error: { type: 'error', error: { type: 'rate_limit_error' } } }],
    gemini: [ApiError, { message: /RESOURCE_EXHAUSTED/ }]
  }
  for (const [api, [type, fields]] of Object.entries(errors)) {
    for (const stream of [false, true]) {
      const error = await calls[api](stream).catch((error) => error)
      t.ok(error instanceof type, api)
      t.match(error, { status: 429, ...fields })
      t.match(error.message, 'has 0 of 30 left')
    }
  }
})

t.test('an SDK retries a short wait by itself, and gives up at once on a long one', async (t) => {
  for (const [refillRate, outcome, denials] of [
    [30, 'chat.completion', 1],
    [0.01, 'insufficient_quota', 1]
  ]) {
    const rule = { algorithm: 'token_bucket', capacity: 30, refill_rate: refillRate, reserved_tokens: 30 }
    const { url, post, metric } = await startProxy(t, { filters: [tokenFilter(rule)] })
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'test-key' })
    await post()
    const result = await client.chat.completions.create({ model: 'm', messages: [] }).catch((error) => error)
    t.equal(result.object ?? result.code, outcome)
    t.ok((await metric('requests_total', { result: 'denied' })) <= denials)
  }
})
