import { Readable } from 'node:stream'
import { gzipSync } from 'node:zlib'
import t from 'tap'
import praxisRateLimit from '../../lib/index.js'
import { manualClock } from '../support/clock.js'
import { openaiChat, openaiChatStream } from '../support/provider-fixtures.js'
import { CHAT, createApp, open, send, sends, startUpstream, tokenFilter, until } from '../support/proxy.js'

const json = openaiChat().chunks[0].toString()
const { chunks: events } = openaiChatStream()
const sse = Buffer.concat(events).toString()

async function serve(t, handler, rule = { reserved_tokens: 100 }) {
  const parts = createApp(t)
  const clock = manualClock()
  await parts.app.register(praxisRateLimit, { ...parts.options, clock, filters: [tokenFilter(rule)] })
  parts.app.post(CHAT, handler)
  const url = await parts.app.listen({ port: 0, host: '127.0.0.1' })
  return { ...parts, url, clock, post: (body = {}) => send(url, { body }) }
}

t.test('every kind of payload is metered and passes unchanged', async (t) => {
  const gzipped = { 'content-type': 'application/json', 'content-encoding': 'gzip' }
  const upstream = await startUpstream(t, sends({ headers: gzipped, chunks: [gzipSync(json)] }))
  const limit = { 'x-ratelimit-limit-tokens': '5' }
  const payloads = {
    object: [json, () => JSON.parse(json)],
    string: [json, () => json],
    Buffer: [json, () => Buffer.from(json)],
    'compressed Buffer': [gzipSync(json).toString(), (reply) => reply.headers(gzipped).send(gzipSync(json))],
    'Node stream': [sse, () => Readable.from(events)],
    'Node stream of strings': [sse, () => Readable.from(events.map(String))],
    'web stream': [sse, () => ReadableStream.from(events.map((event) => new Uint8Array(event)))],
    Response: [sse, () => new Response(sse, { headers: { 'content-type': 'text/event-stream', ...limit } })],
    'fetched Response': [json, () => fetch(upstream.url)]
  }
  for (const [kind, [text, payload]] of Object.entries(payloads)) {
    const { post, records } = await serve(t, async (_request, reply) => payload(reply))
    t.has(await post(), { status: 200, text, headers: { 'x-ratelimit-limit-tokens': '1000' } }, kind)
    t.has(records, [{ cost: 26, source: 'reported' }], kind)
  }
})

t.test('a handler that fails costs nothing, and one that reports nothing costs the estimate', async (t) => {
  const handlers = [
    [0, () => Promise.reject(new Error('no'))],
    [0, async () => new Response('no', { status: 404 })],
    [100, async () => ({ answer: 42 })],
    [100, async (_request, reply) => reply.code(204).send()],
    [100, (_request, reply) => void reply.hijack().raw.end('raw')]
  ]
  for (const [cost, handler] of handlers) {
    const { post, settled } = await serve(t, handler)
    await post()
    t.has(await settled(), [{ cost }])
  }
})

t.test("reportUsage takes our counts or a provider's, adds them up, and outranks the payload", async (t) => {
  const { post, records } = await serve(t, async (request) => {
    request.praxis.reportUsage({ input: 1, reasoning: 2 })
    request.praxis.reportUsage({
      prompt_tokens: 30,
      completion_tokens: 40,
      prompt_tokens_details: { cached_tokens: 10 }
    })
    request.praxis.reportUsage({ input_tokens: 100, cache_creation_input_tokens: 200, output_tokens: 300 })
    return json
  })
  await post()
  t.has(records, [{ input: 121, cached_input: 10, cache_write: 200, output: 340, reasoning: 2, cost: 673 }])
})

t.test(
  'reported usage is charged when the handler then fails, streams, or has already answered',
  async (t) => {
    const report = (request) => request.praxis.reportUsage({ output: 250 })
    const handlers = {
      fails: async (request) => {
        report(request)
        throw new Error('no')
      },
      streams: async (request) =>
        Readable.from(
          (async function* () {
            yield 'text'
            report(request)
          })()
        ),
      'has answered': (request, reply) => {
        reply.send('text')
        report(request)
      }
    }
    for (const [what, handler] of Object.entries(handlers)) {
      const { post, metric } = await serve(t, handler)
      await post()
      t.equal(await metric('tokens_reconciled_total'), 250, what)
      t.equal((await post()).remaining, 650)
    }
  }
)

t.test('a report that holds no counts is an error, not a zero', async (t) => {
  for (const usage of [undefined, {}, { input: -5 }, { output: NaN }, { inptu: 5 }]) {
    const { post } = await serve(t, async (request) => request.praxis.reportUsage(usage))
    t.match(await post(), { status: 500, text: 'reportUsage needs token counts' })
  }
})

t.test("a handler's answer after the client has left still counts", async (t) => {
  let answer
  const { url, clock, settled } = await serve(t, () => new Promise((resolve) => (answer = resolve)))
  const request = open(url, { body: {} })
  await until(() => answer)
  request.destroy()
  await until(() => clock.hasTimer(250, 30_000, 600_000))
  answer(JSON.parse(json))
  t.has(await settled(), [{ cost: 26 }])
})

t.test("a handler's stream is stopped when the client leaves", async (t) => {
  const source = new Readable({ read() {} })
  source.push(Buffer.concat(events.slice(0, 3)))
  const { url, clock, settled } = await serve(t, (_request, reply) =>
    reply.type('text/event-stream').send(source)
  )
  const request = open(url, { body: {} }).on('response', () => request.destroy())
  await until(() => clock.hasTimer(250, 30_000, 600_000))
  clock.advance(2000)
  t.ok(source.destroyed)
  t.has(await settled(), [{ source: 'approximated' }])
})

t.test('a handler sees a clamped cap, but no stream_options that it did not send', async (t) => {
  const { post } = await serve(t, async ({ body }) => body, { clamp_max_tokens: {} })
  t.strictSame((await post({ stream: true, max_tokens: 5000 })).json(), { stream: true, max_tokens: 991 })
})
