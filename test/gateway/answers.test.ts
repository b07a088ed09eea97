// How an upstream's answer reaches the client.
import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { connect } from 'node:net'
import { buffer, text } from 'node:stream/consumers'
import { setImmediate, setTimeout } from 'node:timers/promises'
import * as fc from 'fast-check'
import { Registry } from 'prom-client'
import t from 'tap'
import { createGateway } from '../../lib/gateway/index.js'
import { inPieces, openaiChat, openaiChatStream } from '../support/provider-fixtures.js'
import { CHAT, open, send, startUpstream, until, uses } from '../support/proxy.js'
import { kong, serve, tempFile, tokenPlugin } from './support.js'

const STREAMED = { model: 'gpt-test', max_tokens: 50, stream: true, stream_options: { include_usage: true } }
const stream = openaiChatStream({ texts: Array(300).fill('tide '), usage: { input: 40, output: 300 } })
const events = Buffer.concat(stream.chunks)
const counted = [tokenPlugin({ capacity: 1e9 })]
const small = Buffer.concat(openaiChat().chunks).toString()

/** An upstream handler that sends these bytes, which Node's server might refuse to. */
const sendsRaw =
  (headers, body) =>
  (_request, { socket }) =>
    socket.end(
      ['HTTP/1.1 200 OK', 'content-type: application/json', 'connection: close', ...headers, '', body].join(
        '\r\n'
      )
    )

for (const [name, plugins] of Object.entries({ counted, uncounted: [] })) {
  t.test(name, async (t) => {
    t.test('a stream arrives whole, however it is cut into chunks and writes', async (t) => {
      const gateway = await serve(t, kong({ plugins }))
      const sizes = fc.array(fc.integer({ min: 50, max: 30_000 }), { minLength: 1 })
      const property = fc.property(sizes, fc.integer({ min: 1, max: 200 }), async (sizes, perWrite) => {
        gateway.upstream.handle = async (_request, response) => {
          response.writeHead(200, stream.headers)
          for (const [n, piece] of inPieces(events, ...sizes).entries()) {
            response.write(piece)
            if (n % perWrite === 0) await setImmediate()
          }
          response.end()
        }
        assert.ok((await gateway.chat({}, STREAMED)).bytes.equals(events))
      })
      await fc.assert(property, { seed: 26, numRuns: 40 })
      t.same(
        gateway.records.map(({ cost }) => cost),
        plugins === counted ? Array(40).fill(340) : []
      )
    })

    t.test('an event is passed on before the next one comes', async (t) => {
      const handle = (_request, response) => response.writeHead(200, stream.headers).write(stream.chunks[0])
      const gateway = await serve(t, kong({ plugins }), { handle })
      const [answer] = await once(open(gateway.url, { body: STREAMED }), 'response')
      t.same((await once(answer, 'data'))[0], stream.chunks[0])
      answer.destroy()
    })

    t.test('a client that does not read holds the upstream back, and later gets everything', async (t) => {
      const piece = Buffer.alloc(1024, 'x')
      const most = 256 * 1024 * 1024
      let written = 0
      let isEnough = false
      const gateway = await serve(t, kong({ plugins }), {
        async handle(_request, response) {
          for (; written < most && !isEnough; written += piece.length) {
            if (!response.write(piece)) await once(response, 'drain')
          }
          response.end()
        }
      })
      const [answer] = await once(open(gateway.url, { body: STREAMED }), 'response')
      for (let before; before !== written; await setTimeout(200)) before = written
      t.ok(written < most / 4, `${written} bytes were taken`)
      isEnough = true
      t.equal((await buffer(answer)).length, written)
    })

    t.test('an answer that announces trailers reaches a client that cannot be sent any', async (t) => {
      const gateway = await serve(t, kong({ plugins }))
      gateway.upstream.handle = sendsRaw(['trailer: x-sum', `content-length: ${small.length}`], small)
      t.match(await gateway.chat(), { status: 200, text: small })

      const chunked = `${small.length.toString(16)}\r\n${small}\r\n0\r\nx-sum: 1\r\n\r\n`
      gateway.upstream.handle = sendsRaw(['trailer: x-sum', 'transfer-encoding: chunked'], chunked)
      const client = connect(new URL(gateway.url).port, '127.0.0.1')
      client.write(`POST ${CHAT} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}`)
      t.equal((await text(client)).split('\r\n\r\n')[1], small)
    })

    t.test('a file name outside ASCII passes as it is', async (t) => {
      const disposition = 'attachment; filename="中Ċ.json"'
      const handle = sendsRaw(
        [`content-length: ${small.length}`, `content-disposition: ${disposition}`],
        small
      )
      const answer = await (await serve(t, kong({ plugins }), { handle })).chat()
      t.equal(answer.text, small)
      t.equal(Buffer.from(answer.headers['content-disposition'], 'latin1').toString(), disposition)
    })

    t.test("a body that is not HTTP is the upstream's fault", async (t) => {
      const handle = sendsRaw(['transfer-encoding: chunked'], 'not a size\r\n')
      t.equal((await (await serve(t, kong({ plugins }), { handle })).chat()).status, 502)
    })

    t.test("hooks have their own request's async context on a connection that another opened", async (t) => {
      const upstream = await startUpstream(t, async (_request, response) => {
        response.writeHead(200, stream.headers).write(events)
        await setTimeout(5)
        response.end()
      })
      const context = new AsyncLocalStorage()
      const seen = { onSend: [], onResponse: [] }
      const app = createGateway((await tempFile(t, kong({ plugins }))).file, {
        env: { UPSTREAM: upstream.url },
        logger: false,
        registry: new Registry()
      })
      t.teardown(() => app.close())
      app.addHook('onRequest', (request, _reply, done) => context.run(request.headers.caller, done))
      for (const hook in seen) app.addHook(hook, async () => void seen[hook].push(context.getStore()))
      const url = await app.listen({ port: 0, host: '127.0.0.1' })
      const callers = [...'abcd']
      for (const caller of callers) await send(url, { body: STREAMED, headers: { caller } })
      t.same(seen, { onSend: callers, onResponse: callers })
    })

    t.test('early hints are not taken for the answer', async (t) => {
      const gateway = await serve(t, kong({ plugins }), {
        handle(request, response) {
          response.writeEarlyHints({ link: '</a.css>; rel=preload' })
          uses({ input: 1, output: 2 })(request, response)
        }
      })
      t.equal((await gateway.chat()).json().usage.total_tokens, 3)
    })
  })
}

t.test('events that come in one read with a fault reach the client, and count', async (t) => {
  const gateway = await serve(t, kong({ plugins: counted }), {
    handle(_request, { socket }) {
      const head = 'HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n'
      socket.end(`${head}${last.length.toString(16)}\r\n${last}\r\nnot a size\r\n`)
    }
  })
  const last = Buffer.concat(stream.chunks.slice(-3))
  t.match(await gateway.chat({}, STREAMED), { text: last.toString(), complete: false })
  t.equal(gateway.records[0].cost, 340)
})

t.test("a client that leaves an uncounted stream closes the upstream's connection", async (t) => {
  const gateway = await serve(t, kong(), { handle: (_request, response) => response.write('a') })
  const [answer] = await once(open(gateway.url, { body: {} }), 'response')
  answer.destroy()
  await t.resolves(until(() => gateway.seen().response.closed))
})
