import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import http from 'node:http'
import http2 from 'node:http2'
import t from 'tap'
import { startUpstream } from '../support/proxy.js'
import { freePort } from '../support/valkey.js'
import { kong, serve, statuses, tempFile, tokenPlugin } from './support.js'

const service = (fields, route = {}) =>
  kong({ services: [{ url: '${UPSTREAM}', routes: [{ paths: ['/'], ...route }], ...fields }] })

t.test('the upstream is told who called, and a client cannot change that', async (t) => {
  const gateway = await serve(t, service({}, { paths: ['/api'] }))
  const forged = { 'x-real-ip': '10.9.9.9', 'x-forwarded-proto': 'https', 'x-forwarded-host': 'bank.test' }
  await gateway.get('/api/x', { host: 'front.test', 'x-forwarded-for': '10.1.1.1', ...forged })
  t.has(gateway.seen().headers, {
    host: new URL(gateway.upstream.url).host,
    'x-real-ip': '127.0.0.1',
    'x-forwarded-for': '10.1.1.1, 127.0.0.1',
    'x-forwarded-proto': 'http',
    'x-forwarded-host': 'front.test',
    'x-forwarded-port': new URL(gateway.url).port,
    'x-forwarded-path': '/api/x',
    'x-forwarded-prefix': '/api',
    via: '1.1 praxis-gateway'
  })
})

t.test("preserve_host passes on the client's Host", async (t) => {
  const gateway = await serve(t, service({}, { preserve_host: true }))
  await gateway.get('/', { host: 'front.test:81' })
  t.equal(gateway.seen().headers.host, 'front.test:81')
})

t.test('a body of any kind arrives whole', async (t) => {
  const gateway = await serve(t, service({ plugins: [tokenPlugin({ capacity: 1e9 })] }))
  const large = JSON.stringify({ prompt: 'x'.repeat(3_000_000) })
  const cases = {
    'after 100-continue': [large, { expect: '100-continue', 'content-length': large.length }],
    chunked: [large, { 'transfer-encoding': 'chunked' }],
    binary: ['\u0001\u0002', { 'content-type': 'application/octet-stream' }],
    empty: ['', {}]
  }
  for (const [name, [body, headers]] of Object.entries(cases)) {
    t.equal((await gateway.chat(headers, body)).status, 200, name)
    t.ok(gateway.seen().body.toString() === body, name)
  }
})

t.test('an upload streams, and either end can stop it', async (t) => {
  const server = http.createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const gateway = await serve(t, service({ url: `http://127.0.0.1:${server.address().port}` }))
  async function startUpload() {
    const client = http.request(gateway.url, { method: 'POST', agent: false }).on('error', () => {})
    client.write('the first part')
    const [request, response] = await once(server, 'request')
    await once(request, 'data')
    return { client, request, response }
  }

  const left = await startUpload()
  left.client.destroy()
  t.match(
    await once(left.request, 'error'),
    [{ code: 'ECONNRESET' }],
    'the upstream never takes half for the whole'
  )

  for (const [stop, status] of [
    [(response) => response.writeHead(413).end(), 413],
    [(response) => response.destroy(), 502]
  ]) {
    const { client, response } = await startUpload()
    stop(response)
    t.equal((await once(client, 'response'))[0].statusCode, status)
    client.destroy()
  }
})

t.test('targets take turns by weight, and one that is down is passed over', async (t) => {
  const second = await startUpstream(t)
  const targets = [
    { target: '${ENDPOINT}', weight: 200 },
    { target: new URL(second.url).host },
    { target: `127.0.0.1:${await freePort()}` },
    { target: '127.0.0.1:9', weight: 0 }
  ]
  const gateway = await serve(t, {
    ...service({ url: 'http://pool' }),
    upstreams: [{ name: 'pool', host_header: 'models.test', targets }]
  })
  const body = 'x'.repeat(100_000)
  t.same(await statuses(6, () => gateway.chat({}, body)), Array(6).fill(200))
  t.same([gateway.upstream.requests.length, second.requests.length], [4, 2])
  t.ok([...gateway.upstream.requests, ...second.requests].every((seen) => seen.body.length === body.length))
  t.equal(gateway.seen().headers.host, 'models.test')
})

t.test('a call that the upstream has had is never repeated', async (t) => {
  const gateway = await serve(t, service({ plugins: [tokenPlugin({ reserved_tokens: 100 })] }))
  gateway.upstream.handle = (_request, response) => response.destroy()
  const reset = await gateway.chat()
  t.match(
    [reset.status, reset.json()],
    [502, { message: 'An invalid response was received from the upstream server' }]
  )
  gateway.upstream.handle = (_request, response) => response.writeHead(503).end()
  t.match(await gateway.get('/'), { status: 503, remaining: 800 }, 'the reset cost its estimate')
  t.equal(gateway.upstream.requests.length, 2)
})

t.test('a read on a connection that breaks is tried again, up to `retries` times', async (t) => {
  const gateway = await serve(t, service({ retries: 2 }), {
    handle: (_request, response) => response.destroy()
  })
  t.equal((await gateway.get('/')).status, 502)
  t.equal(gateway.upstream.requests.length, 3)
})

t.test('an upstream that cannot be reached gives 502 and costs nothing', async (t) => {
  const gateway = await serve(
    t,
    service({ url: `http://127.0.0.1:${await freePort()}`, plugins: [tokenPlugin({ reserved_tokens: 100 })] })
  )
  await gateway.chat()
  t.match(await gateway.chat(), { status: 502, remaining: 900 })
})

t.test('silence past read_timeout gives 504, before the headers or after them', async (t) => {
  const gateway = await serve(t, service({ read_timeout: 50 }), {
    handle: ({ url }, response) =>
      url === '/headers' && response.writeHead(200, { 'content-encoding': 'gzip' }).flushHeaders()
  })
  for (const answer of await Promise.all([gateway.get('/'), gateway.get('/headers')])) {
    t.match([answer.status, answer.json()], [504, { message: 'The upstream server is timing out' }])
    t.notOk(answer.headers['content-encoding'])
  }
})

/** Offers HTTP/2 as well, as providers do. */
async function startSelfSigned(t, answer) {
  const { file } = await tempFile(t, '')
  const request = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost'.split(
    ' '
  )
  execFileSync('openssl', ['req', ...request, '-keyout', `${file}.key`, '-out', file], { stdio: 'ignore' })
  const server = http2.createSecureServer(
    { key: readFileSync(`${file}.key`), cert: readFileSync(file), allowHTTP1: true },
    (request, response) => response.end(answer(request))
  )
  await once(server.listen(0, 'localhost'), 'listening')
  t.teardown(() => void server.close())
  return `https://localhost:${server.address().port}`
}

t.test('an upstream that offers HTTP/2 is spoken to in HTTP/1.1', async (t) => {
  const url = await startSelfSigned(t, ({ httpVersion }) => httpVersion)
  const gateway = await serve(t, kong({ services: [{ url, tls_verify: false, routes: [{ paths: ['/'] }] }] }))
  t.match(await gateway.get('/'), { status: 200, text: '1.1' })
})

t.test("an upstream's certificate is checked unless tls_verify is false", async (t) => {
  const url = await startSelfSigned(t, ({ socket }) => socket.servername)
  const services = [
    { url, routes: [{ paths: ['/checked'] }] },
    { url, tls_verify: false, routes: [{ paths: ['/trusted'], preserve_host: true }] }
  ]
  const gateway = await serve(t, kong({ services }))
  t.match(
    await gateway.get('/trusted', { host: 'chosen.test' }),
    { status: 200, text: 'localhost' },
    "a client's Host does not choose the name"
  )
  t.equal((await gateway.get('/checked')).status, 502)
})
