import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import zlib from 'node:zlib'
import * as fc from 'fast-check'
import t from 'tap'
import { Agent, DecoratorHandler } from 'undici'
import { FIXTURES, inPieces, openaiChat, openaiChatStream } from '../support/provider-fixtures.js'
import { open, send, sends, startProxy, tokenFilter, until } from '../support/proxy.js'

const ENCODERS = {
  identity: (bytes) => bytes,
  gzip: zlib.gzipSync,
  deflate: zlib.deflateSync,
  br: zlib.brotliCompressSync
}
const usage = { input: 11, cached_input: 13, cache_write: 17, output: 19, reasoning: 23 }
const filters = (filter) => [tokenFilter({ capacity: 1e9, reserved_tokens: 5000 }, filter)]

function inTurns(headers, pieces) {
  return async (_request, response) => {
    response.writeHead(200, headers)
    for (const piece of pieces) {
      response.write(piece)
      await nextTurn()
    }
    response.end()
  }
}

t.test(
  'a small answer that the transport hands over in several chunks passes whole, and counts',
  async (t) => {
    class InPieces extends DecoratorHandler {
      onResponseData(controller, chunk) {
        for (const piece of inPieces(chunk, 100)) super.onResponseData(controller, piece)
      }
    }
    const undici = new Agent().compose(
      (dispatch) => (options, handler) => dispatch(options, new InPieces(handler))
    )
    t.teardown(() => undici.destroy())
    const fixture = openaiChat({ usage: { input: 10, output: 20 } })
    const { post, records } = await startProxy(t, {
      filters: filters(),
      handle: sends(fixture),
      proxy: { undici }
    })
    t.equal((await post()).text, Buffer.concat(fixture.chunks).toString())
    t.equal(records[0].cost, 30)
  }
)

t.test('a small answer with a file name outside ASCII passes', async (t) => {
  const body = Buffer.concat(openaiChat().chunks).toString()
  const head = `content-type: application/json\r\ncontent-length: ${body.length}\r\ncontent-disposition: attachment; filename="中"`
  const handle = (_request, { socket }) => socket.end(`HTTP/1.1 200 OK\r\n${head}\r\n\r\n${body}`)
  const { post } = await startProxy(t, { filters: filters(), handle })
  t.match(await post(), { status: 200, text: body })
})

t.test("onUsage has its own request's async context on a connection that another opened", async (t) => {
  const context = new AsyncLocalStorage()
  const seen = []
  const { post, upstream } = await startProxy(t, {
    filters: filters(),
    onUsage: () => seen.push(context.getStore()),
    before: (app) =>
      app.addHook('onRequest', (request, _reply, done) => context.run(request.headers.caller, done))
  })
  const { headers, chunks } = openaiChatStream()
  const callers = [...'abcdef']
  for (const [n, caller] of callers.entries()) {
    upstream.handle = n % 2 ? sends(openaiChat()) : inTurns(headers, chunks)
    await post({}, { headers: { caller } })
  }
  t.same(seen, callers)
})

t.test('every format and encoding passes unchanged, and is settled before the next request', async (t) => {
  const { post, upstream, records } = await startProxy(t, { filters: filters() })
  let spent = 0
  for (const [name, build] of Object.entries(FIXTURES)) {
    const fixture = build({ usage })
    for (const [coding, encode] of Object.entries(ENCODERS)) {
      const bytes = encode(Buffer.concat(fixture.chunks))
      const headers = { ...fixture.headers, 'content-encoding': coding }
      for (const handle of [sends({ headers, chunks: [bytes] }), inTurns(headers, inPieces(bytes, 97))]) {
        upstream.handle = handle
        const response = await post({}, { path: fixture.path })
        const found = { ...records.pop(), same: response.bytes.equals(bytes), remaining: response.remaining }
        t.has(found, { ...fixture.usage, same: true, remaining: 1e9 - 5000 - spent }, `${name}, ${coding}`)
        spent += found.cost
      }
    }
  }
})

t.test('no chunking, and no text in the output, changes the count', async (t) => {
  const { post, upstream, records } = await startProxy(t, { filters: filters() })
  const decoy = {
    usage: { prompt_tokens: 1, completion_tokens: 1, input_tokens: 1, output_tokens: 1 },
    eval_count: 1
  }
  const text = fc.oneof(
    fc.string({ unit: 'grapheme' }),
    fc.constantFrom(JSON.stringify(decoy), `\n\ndata: ${JSON.stringify(decoy)}\n\n`)
  )
  const property = fc.property(
    fc.constantFrom(...Object.values(FIXTURES)),
    fc.array(text, { minLength: 1, maxLength: 5 }),
    fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 2, maxLength: 6 }),
    async (build, texts, sizes) => {
      const fixture = build({ usage, texts, toolArguments: decoy })
      upstream.handle = inTurns(fixture.headers, inPieces(Buffer.concat(fixture.chunks), ...sizes))
      await post({}, { path: fixture.path })
      const record = records.pop()
      return Object.entries(fixture.usage).every(([type, count]) => record[type] === count)
    }
  )
  await t.resolves(fc.assert(property, { seed: 11, numRuns: 150 }))
})

t.test('each event reaches the client before the next is sent, compressed or not', async (t) => {
  for (const coding of ['identity', 'gzip']) {
    const { url, upstream, settled } = await startProxy(t, { filters: filters(), handle() {} })
    const { headers, chunks } = openaiChatStream()
    let received = 0
    open(url, { body: { stream: true } }).on('response', (response) => response.on('data', () => received++))
    const { response } = await until(() => upstream.requests[0])
    response.writeHead(200, { ...headers, 'content-encoding': coding })
    const encode = ENCODERS[coding]
    for (const event of chunks.slice(0, -2)) {
      const before = received
      response.write(encode(event))
      await until(() => received > before)
    }
    response.end(encode(Buffer.concat(chunks.slice(-2))))
    t.has(await settled(), [{ cost: 26 }])
  }
})

t.test('the upstream is asked only for encodings that we can read', async (t) => {
  const { post, upstream } = await startProxy(t, { filters: filters() })
  const asked = {
    'gzip, br': 'gzip, br',
    'zstd, GZIP;q=0.5, *': 'GZIP;q=0.5',
    zstd: 'identity',
    '*': 'identity'
  }
  for (const [accepted, expected] of Object.entries(asked)) {
    await post({}, { headers: { 'accept-encoding': accepted } })
    t.equal(upstream.requests.pop().headers['accept-encoding'], expected)
  }
})

t.test('include_usage is added, and its event kept from a client that did not ask', async (t) => {
  const stream = openaiChatStream()
  const { post, upstream, records } = await startProxy(t, { filters: filters() })
  const withoutUsage = Buffer.concat(stream.chunks.toSpliced(-2, 1)).toString()
  const edits = {
    '{ "stream": true, "n": 1.0 }': '{"stream_options":{"include_usage":true}, "stream": true, "n": 1.0 }',
    '{"stream":true,"stream_options":{ "include_usage": false }}':
      '{"stream":true,"stream_options":{ "include_usage": true }}'
  }
  for (const [written, expected] of Object.entries(edits)) {
    for (const handle of [
      sends(stream),
      inTurns(stream.headers, inPieces(Buffer.concat(stream.chunks), 41))
    ]) {
      upstream.handle = handle
      const response = await post(written, { headers: { 'accept-encoding': 'gzip' } })
      const { body, headers } = upstream.requests.pop()
      t.same(
        [body.toString(), headers['accept-encoding'], Number(headers['content-length'])],
        [expected, 'identity', expected.length]
      )
      t.has(response, { text: withoutUsage, complete: true })
      t.has(records.pop(), { cost: 26, source: 'reported' })
    }
  }
  const compressed = zlib.gzipSync(Buffer.concat(stream.chunks))
  upstream.handle = sends({
    headers: { ...stream.headers, 'content-encoding': 'gzip' },
    chunks: [compressed]
  })
  t.ok((await post({ stream: true })).bytes.equals(compressed), 'compressed anyway, the event stays')
})

t.test('requests that must not be edited are not, and their answers stay whole', async (t) => {
  const stream = openaiChatStream()
  const calls = {
    'it asked itself': [{ stream: true, stream_options: { include_usage: true } }],
    'it is not streamed': [{ stream: false }],
    'it is a Responses call': [{ stream: true }, { path: '/v1/responses' }],
    'it is signed': [{ stream: true }, { headers: { authorization: 'AWS4-HMAC-SHA256 Credential=a' } }],
    'it is for Mistral': [{ stream: true, model: 'mistral-large-latest' }],
    'the filter says no': [{ stream: true }, {}, { include_usage: false }]
  }
  for (const [reason, [body, options, filter]] of Object.entries(calls)) {
    const { post, upstream } = await startProxy(t, { filters: filters(filter), handle: sends(stream) })
    const { bytes } = await post(body, options)
    t.same(
      [upstream.requests[0].body.toString(), bytes.equals(Buffer.concat(stream.chunks))],
      [JSON.stringify(body), true],
      reason
    )
  }
})

t.test(
  'a corrupt, truncated or endlessly inflating answer passes as it came, as missing usage',
  async (t) => {
    const { post, upstream, records } = await startProxy(t, { filters: filters() })
    const [json] = openaiChat().chunks
    const gzipped = zlib.gzipSync(json)
    // Members of a gzip file follow on from each other: this one holds 10 GiB.
    const bomb = Buffer.concat([
      zlib.gzipSync('{"a":"'),
      ...Array(1024).fill(zlib.gzipSync(Buffer.alloc(10 << 20, ' ')))
    ])
    const answers = {
      'corrupt gzip': ['gzip', Buffer.concat([gzipped.subarray(0, 20), Buffer.alloc(200, 0xff)])],
      'corrupt brotli': ['br', Buffer.alloc(100_000, 0xff)],
      'truncated gzip': ['gzip', gzipped.subarray(0, 100)],
      'truncated JSON': ['identity', json.subarray(0, 100)],
      'not JSON': ['identity', Buffer.alloc(100_000, 0xfe)],
      'an unknown encoding': ['zstd', json],
      'a bomb': ['gzip', bomb]
    }
    for (const [name, [coding, bytes]] of Object.entries(answers)) {
      upstream.handle = sends({
        headers: { 'content-type': 'application/json', 'content-encoding': coding },
        chunks: [bytes]
      })
      const response = await post()
      t.has(
        { ...records.pop(), same: response.bytes.equals(bytes) },
        { same: true, cost: 5000, source: 'approximated' },
        name
      )
    }
  }
)

t.test('a cut answer reaches the client up to the cut, and is seen to be cut', async (t) => {
  const { url, upstream, settled } = await startProxy(t, { filters: filters() })
  const part = openaiChat().chunks[0].subarray(0, 200)
  upstream.handle = (_, response) => {
    response.writeHead(200, { 'content-type': 'application/json' }).write(part, () => response.socket.end())
  }
  t.has(await send(url, { body: {} }), { bytes: part, complete: false })
  t.has(await settled(), [{ cost: 5000 }])
})

t.test("a proxy's own onResponse may rewrite the answer: the provider's usage still counts", async (t) => {
  const onResponse = async (_request, reply, { stream }) => {
    const { choices } = await stream.json()
    reply.removeHeader('content-length').send({ text: choices[0].message.content })
  }
  const { post, records } = await startProxy(t, {
    filters: filters(),
    proxy: { replyOptions: { onResponse } }
  })
  t.same((await post()).json(), { text: 'Tides follow the moon.' })
  t.has(records, [{ cost: 30 }])
})

t.test('a slow reader slows the upstream', async (t) => {
  const { url, upstream, settled } = await startProxy(t, { filters: filters(), handle() {} })
  const request = open(url, { body: { stream: true } })
  const { response } = await until(() => upstream.requests[0])
  const { headers, chunks } = openaiChatStream()
  const block = Buffer.concat(Array(200).fill(chunks[1]))
  const TOTAL = 256 << 20
  let written = 0
  response.writeHead(200, headers)
  const writing = (async () => {
    for (; written < TOTAL; written += block.length) if (!response.write(block)) await once(response, 'drain')
    response.end(Buffer.concat(chunks.slice(-3)))
  })()
  const [paused] = await once(request, 'response')
  for (let still = 0, last = -1; still < 2000; await nextTurn()) {
    still = written === last ? still + 1 : 0
    last = written
  }
  t.ok(written < TOTAL / 4, `the upstream stalled at ${written} bytes`)
  paused.resume()
  await writing
  t.has(await settled(), [{ cost: 26 }])
})
