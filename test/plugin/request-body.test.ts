import { once } from 'node:events'
import http from 'node:http'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import t from 'tap'
import { CHAT, startProxy, tokenFilter, until } from '../support/proxy.js'

const byCap = (filter) => [
  tokenFilter({ capacity: 1e9, estimation: { strategy: 'max_tokens', fallback_estimate: 7 } }, filter)
]
const sized = (bytes) => `{"max_tokens":60,"a":"${'é '.repeat(bytes).slice(0, bytes / 1.5)}"}`

/** Sends the start of a body and leaves the request open. */
function startUpload(url, start, headers = {}) {
  const request = http.request(url + CHAT, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', ...headers }
  })
  request.on('error', () => {}).write(start)
  return request
}

t.test('the upstream gets the same bytes and type, with a right content-length', async (t) => {
  for (const proxy of [{}, { undici: false }]) {
    const { post, upstream, records } = await startProxy(t, { filters: byCap(), proxy })
    const bodies = ['\ufeff \r\n{ "max_tokens" : 60 , "a": 1.0 }\n', sized(200), sized(2_000_000)]
    const types = [
      'application/json',
      'application/json; charset=UTF-8',
      'text/plain',
      'application/octet-stream'
    ]
    for (const body of bodies) {
      for (const type of types) {
        for (const framing of [{}, { 'transfer-encoding': 'chunked' }]) {
          await post(body, { headers: { 'content-type': type, ...framing } })
          const { headers, body: received } = upstream.requests.pop()
          t.same(
            [
              received.equals(Buffer.from(body)),
              headers['content-type'],
              Number(headers['content-length']),
              records.pop().estimate
            ],
            [true, type, Buffer.byteLength(body), 60]
          )
        }
      }
    }
  }
})

t.test('a body without a content type is read too, and stays without one', async (t) => {
  const { url, upstream, records } = await startProxy(t, { filters: byCap() })
  await fetch(url + CHAT, { method: 'POST', body: Buffer.from('{"max_tokens":60}') })
  t.same([records[0].estimate, upstream.requests[0].headers['content-type']], [60, undefined])
})

t.test('empty, malformed and other bodies go upstream unchanged, on the fallback', async (t) => {
  const { post, upstream, records } = await startProxy(t, { filters: byCap() })
  for (const body of [
    '',
    '  ',
    '{"max_tokens":',
    '[{"max_tokens":60}]',
    'null',
    `${'{"a":'.repeat(100_000)}`
  ]) {
    t.equal((await post(body)).status, 200)
    t.same([upstream.requests.pop().body.toString(), records.pop().estimate], [body, 7])
  }
})

t.test('a body that Fastify has parsed is used as it is', async (t) => {
  const { post, upstream, records } = await startProxy(t, {
    filters: byCap(),
    proxy: { proxyPayloads: false }
  })
  await post({ max_tokens: 60, stream: true })
  t.same(JSON.parse(upstream.requests[0].body), {
    max_tokens: 60,
    stream: true,
    stream_options: { include_usage: true }
  })
  await post('{"max_tokens":61}', { headers: { 'content-type': 'text/plain' } })
  t.has(records, [{ estimate: 60 }, { estimate: 61 }])
})

t.test('a compressed body is read, and goes upstream as it came', async (t) => {
  const { post, upstream, records } = await startProxy(t, { filters: byCap() })
  for (const [coding, compress] of Object.entries({
    gzip: gzipSync,
    Deflate: deflateSync,
    br: brotliCompressSync
  })) {
    const body = compress(sized(100_000))
    await post(body, { headers: { 'content-encoding': coding } })
    t.has(upstream.requests.pop(), { headers: { 'content-encoding': coding }, body })
    t.equal(records.pop().estimate, 60)
  }
  await post(gzipSync('{"stream":true}'), { headers: { 'content-encoding': 'gzip' } })
  const edited = upstream.requests.pop()
  t.same(
    [JSON.parse(edited.body).stream_options, edited.headers['content-encoding']],
    [{ include_usage: true }, undefined]
  )

  t.match(await post('{}', { headers: { 'content-encoding': 'zstd' } }), {
    status: 415,
    text: 'Use gzip, deflate, br'
  })
  t.match(await post('{"a":1}', { headers: { 'content-encoding': 'gzip' } }), {
    status: 400,
    text: 'not valid gzip'
  })
})

t.test('past max_body_bytes the answer is 413, before the rest has come', async (t) => {
  const { url, post, upstream } = await startProxy(t, { filters: byCap({ max_body_bytes: 1000 }) })
  t.equal((await post(`{"a":"${'x'.repeat(992)}"}`)).status, 200)
  t.match(await post(`{"a":"${'x'.repeat(993)}"}`), { status: 413, text: 'larger than 1000 bytes' })
  for (const [start, headers] of [
    ['{"a":', { 'content-length': 1e9 }],
    [`{"a":"${'x'.repeat(2000)}`, {}],
    [' '.repeat(2000), {}]
  ]) {
    const [response] = await once(startUpload(url, start, headers), 'response')
    t.same([response.resume().statusCode, response.headers.connection], [413, 'close'])
  }
  const bomb = gzipSync(`{"a":"${'x'.repeat(500_000)}"}`)
  t.equal((await post(bomb, { headers: { 'content-encoding': 'gzip' } })).status, 413)
  t.equal(upstream.requests.length, 1)
})

t.test('past max_buffered_bytes the answer is 503, until the bytes have been let go', async (t) => {
  const { url, post, upstream } = await startProxy(t, { filters: byCap({ max_buffered_bytes: 100_000 }) })
  const refused = async () => {
    const response = await post(sized(60_000))
    return response.status === 503 && response
  }
  const abandoned = startUpload(url, `{"a":"${'x'.repeat(30_000)}`)
  abandoned.write('x'.repeat(30_000))
  t.has(await until(refused), { headers: { 'retry-after': '1' } })
  abandoned.destroy()
  await until(async () => !(await refused()))

  upstream.requests.length = 0
  upstream.handle = () => {}
  const calls = []
  for (const count of [1, 2, 3]) {
    calls.push(post(sized(60_000)))
    await until(() => upstream.requests.length === count)
  }
  for (const { response } of upstream.requests) response.end()
  t.has(await Promise.all(calls), Array(3).fill({ status: 200 }), 'a body that was sent no longer counts')
})

t.test('uploads stream through, whatever their size', async (t) => {
  const { post, upstream } = await startProxy(t, { filters: byCap({ max_body_bytes: 1000 }) })
  const body = Buffer.from(`\r\n--b\r\n${'audio'.repeat(1_000_000)}`)
  const headers = { 'content-type': 'multipart/form-data; boundary=b' }
  t.equal((await post(body, { path: '/v1/audio/transcriptions', headers })).status, 200)
  t.ok(upstream.requests[0].body.equals(body))
  t.equal(Number(upstream.requests[0].headers['content-length']), body.length)
})

t.test('a body is read only when something needs it, and only for a caller who is known', async (t) => {
  const fixed = [tokenFilter({ reserved_tokens: 1 }, { max_body_bytes: 10 })]
  const unread = await startProxy(t, { filters: fixed, onUsage: undefined })
  t.equal((await unread.post(sized(100), { path: '/v1/messages' })).status, 200)

  const { url } = await startProxy(t, {
    filters: byCap({ key: 'authenticated_subject' }),
    subject: () => undefined
  })
  const [response] = await once(startUpload(url, '{"a":'), 'response')
  t.equal(response.destroy().statusCode, 401)
})

t.test('a hook that listens to the request too takes nothing from us or the upstream', async (t) => {
  for (const size of [10, 200_000]) {
    let heard = 0
    const listen = (request, _reply, done) => {
      request.raw.on('data', (chunk) => (heard += chunk.length))
      done()
    }
    const { post, upstream, records } = await startProxy(t, {
      filters: [tokenFilter({ estimation: { strategy: 'max_tokens' } })],
      before: (app) => void app.addHook('onRequest', listen)
    })
    const body = JSON.stringify({ prompt: 'x'.repeat(size), max_tokens: 77 })
    await post(body)
    t.same([upstream.requests[0].body.length, heard, records[0].estimate], [body.length, body.length, 77])
  }
})
