import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { once } from 'node:events'
import http from 'node:http'
import { buffer } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import * as fc from 'fast-check'
import { Registry } from 'prom-client'
import t from 'tap'
import { createGateway } from '../../lib/gateway/index.js'
import { send, startUpstream, until, uses } from '../support/proxy.js'
import { freePort } from '../support/valkey.js'
import { kong, serve, tempFile, tokenPlugin } from './support.js'

const plugins = [tokenPlugin({ capacity: 1e12 })]
const promptOf = (letter, length, fields = {}) =>
  JSON.stringify({ model: 'm', messages: [{ content: letter.repeat(length) }], max_tokens: 5, ...fields })
const USAGE_REQUEST = '{"stream_options":{"include_usage":true},'

t.test('bodies of any size, sent at once, each arrive as they were', async (t) => {
  const gateway = await serve(t, kong({ plugins }))
  const call = fc.record({
    length: fc.oneof(fc.constantFrom(131_000, 131_072, 2 ** 20, 2 ** 23), fc.integer({ min: 1, max: 2e6 })),
    stream: fc.boolean(),
    framing: fc.constantFrom({}, { 'transfer-encoding': 'chunked' }, { 'content-encoding': 'gzip' })
  })
  const rounds = await fc.sample(fc.array(call, { minLength: 6 }), { seed: 7, numRuns: 4 })
  for (const [round, calls] of rounds.entries()) {
    const expected = await Promise.all(
      calls.map(async ({ length, stream, framing }, n) => {
        const text = promptOf(String.fromCharCode(97 + n + round), length, { stream })
        const wire = framing['content-encoding'] ? gzipSync(text, { level: 0 }) : Buffer.from(text)
        await gateway.chat({ ...framing, 'x-call': n }, wire)
        return stream ? Buffer.from(USAGE_REQUEST + text.slice(1)) : wire
      })
    )
    const seen = gateway.upstream.requests.splice(0)
    t.same(
      seen.map(({ headers, body }) => body.equals(expected[headers['x-call']])),
      calls.map(() => true)
    )
  }
})

function listenTo(t, channel, listener) {
  subscribe(channel, listener)
  t.teardown(() => unsubscribe(channel, listener))
}

t.test('one buffer carries body after body, each in one write', async (t) => {
  const gateway = await serve(t, kong({ plugins }))
  const writes = []
  listenTo(t, 'undici:client:connected', ({ socket }) => {
    const { write } = socket
    socket.write = (data, encoding) => {
      if (Buffer.isBuffer(data)) writes.push(data.buffer)
      return write.call(socket, data, encoding)
    }
  })
  for (const stream of [false, true, false]) await gateway.chat({}, promptOf('a', 300_000, { stream }))
  t.equal(writes.length, 3)
  t.equal(new Set(writes).size, 1)
})

t.test('a tracer that keeps what was sent finds no other body in it later', async (t) => {
  const gateway = await serve(t, kong({ plugins }))
  const sent = []
  listenTo(t, 'undici:request:bodyChunkSent', ({ chunk }) => sent.push(chunk))
  const prompts = [...'ab'].map((letter) => promptOf(letter, 300_000))
  for (const prompt of prompts) await gateway.chat({}, prompt)
  t.ok(sent.join('') === prompts.join(''))
})

t.test(
  'when the upstream fails during an upload, the client is told not to use its connection again',
  async (t) => {
    const upstream = http.createServer((request) => request.once('data', () => request.socket.destroy()))
    await once(upstream.listen(0, '127.0.0.1'), 'listening')
    t.teardown(() => upstream.close())
    const env = { UPSTREAM: `http://127.0.0.1:${upstream.address().port}` }
    const gateway = await serve(t, kong({ plugins }), { env })
    const headers = { connection: 'keep-alive', 'content-type': 'audio/wav', 'content-length': 1e6 }
    const upload = http.request(`${gateway.url}/v1/audio/transcriptions`, {
      method: 'POST',
      headers,
      agent: false
    })
    upload.on('error', () => {}).write(Buffer.alloc(1000, 'R'))
    const [response] = await once(upload, 'response')
    t.has(response, { statusCode: 502, headers: { connection: 'close' } })
    t.has(await gateway.chat({ connection: 'keep-alive' }), {
      status: 502,
      headers: { connection: 'keep-alive' }
    })
  }
)

t.test("a body that the upstream is slow to read is not overwritten by a later caller's", async (t) => {
  const waiting = []
  const upstream = http.createServer((request, response) => waiting.push({ request, response }))
  await once(upstream.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => upstream.close().closeAllConnections())
  const env = { UPSTREAM: `http://127.0.0.1:${upstream.address().port}` }
  const gateway = await serve(t, kong({ plugins }), { env })

  // More than the kernel buffers for a connection.
  const prompts = [...'abc'].map((letter) => promptOf(letter, 8_000_000))
  const answers = []
  for (const prompt of prompts) {
    answers.push(gateway.chat({}, prompt))
    await until(() => waiting.length === answers.length)
  }
  for (const [n, { request, response }] of waiting.entries()) {
    t.ok(String(await buffer(request)) === prompts[n])
    uses({ input: 1, output: 1 })(request, response)
    t.equal((await answers[n]).status, 200)
  }
})

t.test('a large body goes whole to the next target when one is down', async (t) => {
  const targets = [{ target: `127.0.0.1:${await freePort()}` }, { target: '${ENDPOINT}' }]
  const services = [{ host: 'pool', routes: [{ paths: ['/'] }] }]
  const gateway = await serve(t, kong({ plugins, services, upstreams: [{ name: 'pool', targets }] }))
  for (const letter of 'ab') {
    t.equal((await gateway.chat({}, promptOf(letter, 500_000))).status, 200)
    t.ok(String(gateway.seen().body) === promptOf(letter, 500_000))
  }
})

const HOOKS = {
  listens(stream, kept) {
    stream.on('data', (chunk) => kept.push(chunk))
  },
  async peeks(stream, kept) {
    await until(() => stream.readableLength > 20_000)
    kept.push(stream.read())
    stream.unshift(kept[0])
  }
}

for (const [name, hook] of Object.entries(HOOKS)) {
  t.test(`a hook that ${name} keeps its bytes`, async (t) => {
    const upstream = await startUpstream(t)
    const { file } = await tempFile(t, kong({ plugins }))
    const env = { UPSTREAM: upstream.url }
    const app = createGateway(file, { env, logger: false, registry: new Registry(), drainTimeoutMs: 0 })
    t.teardown(() => app.close())
    const kept = []
    app.addHook('preValidation', async (request) => hook(request.raw.pause(), kept))
    const body = promptOf('a', 500_000)
    await send(await app.listen({ port: 0, host: '127.0.0.1' }), { body })
    t.ok(String(upstream.requests[0].body) === body)
    t.ok(kept[0].length > 0 && body.startsWith(kept.join('')))
  })
}
