import { once } from 'node:events'
import http2 from 'node:http2'
import net from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { gzipSync } from 'node:zlib'
import t from 'tap'
import { manualClock } from '../support/clock.js'
import {
  anthropicStream,
  openaiChat,
  openaiChatStream,
  openaiResponsesStream,
  sseEvent
} from '../support/provider-fixtures.js'
import { CHAT, open, sends, startProxy, tokenFilter, until, uses } from '../support/proxy.js'

const BODY = { model: 'gpt-test', stream: true, max_tokens: 5000, prompt: 'word '.repeat(80) }
const INPUT = Math.ceil(JSON.stringify(BODY).length / 4)
const ESTIMATE = INPUT + 5000
const CAPACITY = 100_000
const texts = Array.from({ length: 400 }, (_, index) => [' the', ' tide', ' turns'][index % 3])
const usage = { input: 111, output: 400 }

/** One slot and a token budget, so that `expectCharge` can show that both came right. */
async function proxyFor(t, { filter, ...options } = {}) {
  const budgets = [
    { name: 'tokens', algorithm: 'sliding_window', window: '1h', capacity: CAPACITY },
    { name: 'slots', algorithm: 'concurrency', capacity: 1 }
  ]
  const clock = manualClock()
  const proxy = await startProxy(t, {
    filters: [tokenFilter({ budgets }, filter)],
    clock,
    handle() {},
    ...options
  })
  const { app, upstream, settled, records, metric } = proxy
  return {
    ...proxy,
    clock,
    reached: async () => (await until(() => upstream.requests.at(0))).response,
    /** The proxy has seen the client leave once it has set a grace period or a deadline. */
    noticedLeaving: () => until(() => clock.hasTimer(250, 30_000, 600_000)),
    async expectCharge(expected) {
      const [record] = await settled()
      if (expected.within)
        t.ok(record.cost >= expected.within[0] && record.cost <= expected.within[1], 'cost', record)
      t.has(record, { ...expected, within: undefined })
      upstream.handle = uses({ input: 1 })
      const { statusCode, headers } = await app.inject({
        method: 'POST',
        url: CHAT,
        payload: { max_tokens: 1 }
      })
      t.not(statusCode, 429, 'the slot is free')
      t.equal(
        CAPACITY - 5 - headers['x-ratelimit-remaining-tokens'],
        record.cost,
        'the ledger has the same cost'
      )
      t.equal(records.length, 2, 'it settled once')
      t.equal(await metric('reservations_active'), 0)
    }
  }
}

/** Each client gives how much it has received, and a way to hang up. */
const CLIENTS = {
  'HTTP/1.1': {
    call(url, body = BODY) {
      const client = { received: 0, leave: () => request.destroy() }
      const request = open(url, { body }).on('response', (response) => {
        response.on('data', (chunk) => (client.received += chunk.length)).on('error', () => {})
      })
      return client
    }
  },
  'HTTP/2': {
    server: { http2: true },
    call(url, body = BODY) {
      const session = http2.connect(url).on('error', () => {})
      const stream = session.request({ ':method': 'POST', ':path': CHAT, 'content-type': 'application/json' })
      const client = { received: 0, leave: () => stream.close(http2.constants.NGHTTP2_CANCEL) }
      stream.on('data', (chunk) => (client.received += chunk.length)).on('error', () => {})
      stream.on('close', () => session.close()).end(JSON.stringify(body))
      return client
    }
  }
}

async function streamPart(proxy, client, { headers, chunks }, count) {
  const response = await proxy.reached()
  const part = Buffer.concat(chunks.slice(0, count))
  response.writeHead(200, headers).write(part)
  await until(() => client.received >= part.length)
  return { response, sendRest: () => response.end(Buffer.concat(chunks.slice(count))) }
}

for (const [protocol, { server, call }] of Object.entries(CLIENTS)) {
  t.test(`${protocol}: Stop mid-stream cancels the upstream and costs what was observed`, async (t) => {
    const proxy = await proxyFor(t, { server })
    const client = call(proxy.url)
    const { response } = await streamPart(proxy, client, openaiChatStream({ texts, usage }), 201)
    client.leave()
    await proxy.noticedLeaving()
    proxy.clock.advance(2000)
    await once(response, 'close')
    await proxy.expectCharge({ input: INPUT, source: 'approximated', within: [INPUT + 150, INPUT + 300] })
    t.equal(await proxy.metric('usage_missing_total', { reason: 'interrupted' }), 1)
  })

  t.test(`${protocol}: hanging up after the last delta costs the real usage`, async (t) => {
    const endings = [
      ['before the finish marker', openaiChatStream, -3, 1900],
      ['after the finish marker, with the usage slow to come', openaiChatStream, -2, 5000],
      ["before Anthropic's final count", anthropicStream, -2, 0]
    ]
    for (const [when, fixture, count, delayMs] of endings) {
      t.comment(when)
      const proxy = await proxyFor(t, { server })
      const client = call(proxy.url)
      const { sendRest } = await streamPart(proxy, client, fixture({ texts, usage }), count)
      client.leave()
      await proxy.noticedLeaving()
      proxy.clock.advance(delayMs)
      sendRest()
      await proxy.expectCharge({ cost: 511, source: 'reported' })
    }
  })

  t.test(`${protocol}: an answer that never finishes is read for a bounded time`, async (t) => {
    const proxy = await proxyFor(t, { server })
    const client = call(proxy.url)
    const { response } = await streamPart(proxy, client, openaiChatStream({ texts, usage }), -2)
    client.leave()
    await proxy.noticedLeaving()
    proxy.clock.advance(31_000)
    await once(response, 'close')
    await proxy.expectCharge({ source: 'approximated', within: [INPUT + 300, ESTIMATE - 1] })
  })

  t.test(`${protocol}: a stream that the upstream cuts costs what was observed`, async (t) => {
    const proxy = await proxyFor(t, { server })
    const { response } = await streamPart(proxy, call(proxy.url), anthropicStream({ texts, usage }), 202)
    response.destroy()
    await proxy.expectCharge({ input: 111, source: 'approximated', within: [111 + 150, 111 + 300] })
  })

  t.test(`${protocol}: leaving frees the slot at once, even if the upstream hangs`, async (t) => {
    const proxy = await proxyFor(t, { server })
    const client = call(proxy.url)
    await proxy.reached()
    client.leave()
    await proxy.noticedLeaving()
    proxy.upstream.handle = uses({ input: 1 })
    t.equal((await proxy.app.inject({ method: 'POST', url: CHAT, payload: {} })).statusCode, 200)
    proxy.clock.advance(600_000)
    t.has(proxy.records[1], { cost: ESTIMATE, source: 'approximated' })
    t.equal(await proxy.metric('reservations_total', { result: 'orphaned' }), 1)
  })
}

t.test('HTTP/1.1: an answer that comes after the client has left costs its real usage, once', async (t) => {
  for (const handle of [uses(usage), sends(openaiChat({ usage, texts: ['long '.repeat(50_000)] }))]) {
    const proxy = await proxyFor(t)
    const client = CLIENTS['HTTP/1.1'].call(proxy.url, { max_tokens: 5000 })
    const response = await proxy.reached()
    client.leave()
    await proxy.noticedLeaving()
    proxy.clock.advance(200_000)
    handle(undefined, response)
    await proxy.expectCharge({ cost: 511, source: 'reported' })
  }
})

t.test('HTTP/2: where the proxy discards the late answer, the estimate stays', async (t) => {
  const proxy = await proxyFor(t, { server: { http2: true } })
  const client = CLIENTS['HTTP/2'].call(proxy.url)
  const response = await proxy.reached()
  client.leave()
  await proxy.noticedLeaving()
  uses(usage)(undefined, response)
  await until(() => proxy.logs.some(({ msg }) => msg === 'response received'))
  proxy.clock.advance(30_000)
  await proxy.expectCharge({ cost: ESTIMATE })
})

t.test('a stream that goes on after its client has left is cancelled without the longer wait', async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  const stream = openaiChatStream({ texts, usage })
  const { response } = await streamPart(proxy, client, stream, 5)
  client.leave()
  await proxy.noticedLeaving()
  await new Promise((resolve) => response.write(stream.chunks[5], resolve))
  // A round trip over the same loopback, so that the proxy has read what was written before it.
  await proxy.post({ max_tokens: 1e9 })
  proxy.clock.advance(250)
  t.has(proxy.records, [{ source: 'approximated' }])
})

t.test('usage that comes after the call was given up on is charged on top', async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  const response = await proxy.reached()
  client.leave()
  await proxy.noticedLeaving()
  proxy.clock.advance(600_000)
  uses({ input: 9000 })(undefined, response)
  t.has(await proxy.settled(2), [{ cost: ESTIMATE }, { cost: 9000 - ESTIMATE }])
  t.equal(await proxy.metric('tokens_reconciled_total'), 9000)
})

t.test('hanging up again and again does not lift a limit on concurrency', async (t) => {
  const proxy = await proxyFor(t)
  const { upstream, clock } = proxy
  for (const count of [1, 2]) {
    const client = CLIENTS['HTTP/1.1'].call(proxy.url)
    await until(() => upstream.requests.length === count)
    client.leave()
    await until(async () => !(await promisify(proxy.app.server.getConnections).call(proxy.app.server)))
  }
  upstream.handle = uses({ input: 1 })
  t.equal((await proxy.post()).status, 429)
  for (const { response } of upstream.requests.splice(0)) uses(usage)(undefined, response)
  await proxy.settled(2)

  upstream.handle = () => {}
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  await proxy.reached()
  client.leave()
  await proxy.noticedLeaving()
  upstream.handle = uses({ input: 1 })
  t.equal((await proxy.post()).status, 200, 'once they have ended, a client may leave again')
  clock.advance(600_000)
})

t.test('nor does stopping streams that are then read on', async (t) => {
  const proxy = await proxyFor(t)
  const { upstream } = proxy
  for (const count of [1, 2]) {
    const client = CLIENTS['HTTP/1.1'].call(proxy.url)
    const { response } = await until(() => upstream.requests[count - 1])
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(sseEvent({}))
    await until(() => client.received > 0)
    client.leave()
    await until(async () => !(await promisify(proxy.app.server.getConnections).call(proxy.app.server)))
    response.write(sseEvent({ item: { type: 'web_search_call' } }))
  }
  upstream.handle = uses({ input: 1 })
  t.equal((await proxy.post()).status, 429)
  proxy.clock.advance(610_000)
  await proxy.settled(2)
})

t.test('Stop is no discount on a file, whose size only the provider knows', async (t) => {
  const withPart = (part) => JSON.stringify({ ...BODY, messages: [{ role: 'user', content: [part] }] })
  const byId = withPart({ type: 'file', file: { file_id: 'file-1' } })
  const inline = withPart({ file: { file_data: `data:application/pdf;base64,${'A'.repeat(9000)}` } })
  for (const proxyPayloads of [true, false]) {
    for (const body of [byId, inline, byId.replace('file_id"', 'file\\u005fid" ')]) {
      const proxy = await proxyFor(t, { proxy: { proxyPayloads } })
      const client = CLIENTS['HTTP/1.1'].call(proxy.url, body)
      const stream = openaiChatStream({ texts, usage: { input: 50_000, output: 400 } })
      const { sendRest } = await streamPart(proxy, client, stream, 5)
      client.leave()
      await proxy.noticedLeaving()
      proxy.clock.advance(200_000)
      sendRest()
      await proxy.expectCharge({ cost: 50_400, source: 'reported' })
    }

    const proxy = await proxyFor(t, { proxy: { proxyPayloads } })
    const tools = [{ function: { parameters: { properties: { file_id: {} } } } }]
    const client = CLIENTS['HTTP/1.1'].call(proxy.url, {
      tools,
      ...JSON.parse(withPart({ text: 'file_id', audio: null, file: { file_id: null } }))
    })
    await streamPart(proxy, client, openaiChatStream({ texts, usage }), 5)
    client.leave()
    await proxy.noticedLeaving()
    proxy.clock.advance(2000)
    t.has(proxy.records, [{ source: 'approximated' }], 'neither the word nor a null is a file')
  }
})

t.test('Stop is no discount on stored context, or on what a hosted tool has found', async (t) => {
  const search = { type: 'response.output_item.added', item: { type: 'web_search_call' } }
  const serverTool = { type: 'content_block_start', content_block: { type: 'server_tool_use' } }
  const finalCount = { type: 'message_delta', usage: { input_tokens: 50_000, output_tokens: 400 } }
  const responses = openaiResponsesStream({ texts, usage: { input: 50_000, output: 400 } })
  const messages = anthropicStream({ texts, usage })
  const eventOf = (data) => Buffer.from(sseEvent(data))
  for (const [fields, chunks] of [
    [{ previous_response_id: 'resp_1' }, responses.chunks],
    [{ input: [{ type: 'item_reference', id: 'msg_1' }] }, responses.chunks],
    [{}, responses.chunks.toSpliced(1, 0, eventOf(search))],
    [{}, messages.chunks.toSpliced(1, 0, eventOf(serverTool)).toSpliced(-2, 1, eventOf(finalCount))]
  ]) {
    for (const encode of [undefined, gzipSync]) {
      const proxy = await proxyFor(t)
      const client = CLIENTS['HTTP/1.1'].call(proxy.url, { ...BODY, ...fields })
      const headers = { ...responses.headers, ...(encode && { 'content-encoding': 'gzip' }) }
      const parts = [chunks.slice(0, 5), chunks.slice(5)].map((part) => Buffer.concat(part))
      const stream = { headers, chunks: encode ? parts.map((part) => encode(part)) : parts }
      const { sendRest } = await streamPart(proxy, client, stream, 1)
      client.leave()
      await proxy.noticedLeaving()
      // The decoder works in real time.
      if (encode) await sleep(250)
      proxy.clock.advance(200_000)
      sendRest()
      await proxy.expectCharge({ cost: 50_400, source: 'reported' })
    }
  }
})

t.test('a hosted tool that begins after Stop, where the text seemed to be over, is waited for', async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  const { response, sendRest } = await streamPart(proxy, client, anthropicStream({ texts, usage }), -2)
  client.leave()
  await proxy.noticedLeaving()
  proxy.clock.advance(1000)
  response.write(sseEvent({ type: 'content_block_start', content_block: { type: 'server_tool_use' } }))
  await sleep(250)
  proxy.clock.advance(200_000)
  sendRest()
  await proxy.expectCharge({ cost: 511, source: 'reported' })
})

t.test('Stop costs no less on a stream that is marked as one that cannot be counted', async (t) => {
  const proxy = await proxyFor(t, { filter: { allow_unmetered: ['background'] } })
  const client = CLIENTS['HTTP/1.1'].call(proxy.url, { stream: true, background: true })
  await streamPart(proxy, client, openaiChatStream({ texts: Array(5000).fill(' the') }), 4001)
  client.leave()
  await proxy.noticedLeaving()
  proxy.clock.advance(2000)
  await proxy.expectCharge({ within: [4000, 4100] })
})

t.test('usage is charged whatever the status', async (t) => {
  const proxy = await proxyFor(t, { handle: sends(openaiChat({ usage }), 500) })
  await proxy.post(BODY)
  await proxy.expectCharge({ cost: 511, source: 'reported' })
})

t.test('an error status without usage costs nothing', async (t) => {
  for (const status of [400, 429, 502, 504]) {
    const proxy = await proxyFor(t, {
      handle: (_, response) => response.writeHead(status).end('{"error":{}}')
    })
    t.equal((await proxy.post(BODY)).status, status)
    await proxy.expectCharge({ cost: 0, source: 'none' })
  }
})

t.test('success without usage costs the larger of the estimate and what was observed', async (t) => {
  const { headers, chunks } = openaiChatStream({ texts })
  const handle = sends({ headers, chunks: chunks.slice(0, -2) })
  const proxy = await proxyFor(t, { handle })
  await proxy.post(BODY)
  await proxy.expectCharge({ cost: ESTIMATE, source: 'approximated' })
  t.equal(await proxy.metric('usage_missing_total', { reason: 'not_reported' }), 1)

  const { post, records } = await startProxy(t, { filters: [tokenFilter({ reserved_tokens: 1 })], handle })
  await post(BODY)
  t.ok(records[0].cost > INPUT + 300 && records[0].cost < INPUT + 600, 'a low estimate is no discount')
})

t.test('an upstream that was never reached costs nothing', async (t) => {
  const closed = net.createServer().listen(0, '127.0.0.1')
  await once(closed, 'listening')
  const upstream = `http://127.0.0.1:${closed.address().port}`
  await once(closed.close(), 'close')
  for (const transport of [{}, { undici: false }]) {
    const proxy = await proxyFor(t, { proxy: { upstream, ...transport } })
    t.equal((await proxy.post(BODY)).status, 500)
    await proxy.expectCharge({ cost: 0 })
  }
  const refusedPath = await proxyFor(t)
  t.equal((await refusedPath.post(BODY, { path: '/v1/../v1/chat/completions' })).status, 400)
  await refusedPath.expectCharge({ cost: 0 })
})

t.test('an upstream that resets or times out after it had the request costs the estimate', async (t) => {
  const onError = (reply) => reply.code(502).send('bad gateway')
  for (const options of [{}, { undici: false }, { replyOptions: { onError } }]) {
    const proxy = await proxyFor(t, {
      proxy: options,
      handle: (_, response) => response.socket.resetAndDestroy()
    })
    t.ok((await proxy.post(BODY)).status >= 500)
    await proxy.expectCharge({ cost: ESTIMATE })
  }
  for (const options of [
    { undici: { headersTimeout: 300 } },
    { http: { requestOptions: { timeout: 300 } } }
  ]) {
    const proxy = await proxyFor(t, { proxy: options })
    t.equal((await proxy.post(BODY)).status, 504)
    t.has(await proxy.settled(), [{ cost: ESTIMATE }])
    t.equal(await proxy.metric('usage_missing_total', { reason: 'no_answer' }), 1)
  }
})

t.test('stored context, or missing_usage: estimate, makes a cut stream cost its estimate', async (t) => {
  for (const [filter, body] of [
    [{ missing_usage: 'estimate' }, BODY],
    [{}, { ...BODY, previous_response_id: 'resp_1' }]
  ]) {
    const proxy = await proxyFor(t, { filter })
    const client = CLIENTS['HTTP/1.1'].call(proxy.url, body)
    const { response } = await streamPart(proxy, client, openaiChatStream({ texts }), 5)
    response.destroy()
    await proxy.expectCharge({ cost: Math.ceil(JSON.stringify(body).length / 4) + 5000 })
  }
})

t.test('silent time before Stop is charged as reasoning, within the cap', async (t) => {
  for (const [silentMs, within] of [
    [20_000, [INPUT + 500, INPUT + 1000]],
    [900_000, [ESTIMATE, ESTIMATE]]
  ]) {
    const proxy = await proxyFor(t)
    const client = CLIENTS['HTTP/1.1'].call(proxy.url)
    const { response } = await streamPart(proxy, client, openaiChatStream({ texts }), 1)
    proxy.clock.advance(silentMs)
    response.destroy()
    await proxy.expectCharge({ within })
  }
})

t.test("a cap in another API's field, which the provider ignored, is no discount", async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url, { stream: true, max_output_tokens: 1 })
  const { response } = await streamPart(proxy, client, openaiChatStream({ texts }), 201)
  response.destroy()
  await proxy.expectCharge({ within: [150, 300] })
})

t.test('a ten-minute stream keeps its hold and is not orphaned', async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  const { sendRest } = await streamPart(proxy, client, openaiChatStream({ texts, usage }), 5)
  proxy.clock.advance(600_000)
  t.equal((await proxy.post()).status, 429)
  sendRest()
  await proxy.expectCharge({ cost: 511 })
  t.equal(await proxy.metric('reservations_total', { result: 'orphaned' }), 0)
})

t.test('a client that leaves during authentication is not forwarded', async (t) => {
  const subject = ({ raw }) => {
    request.destroy()
    return new Promise((resolve) => raw.socket.on('close', resolve)).then(() => 'u1')
  }
  const filters = [tokenFilter({ reserved_tokens: 100 })]
  const { url, upstream, metric } = await startProxy(t, { filters, subject, onUsage: undefined })
  const request = open(url, { path: '/v1/messages', body: {} })
  await until(async () => (await metric('tokens_refunded_total')) === 100)
  t.equal(upstream.requests.length, 0)
})

t.test('pipelined calls whose client leaves all settle', async (t) => {
  const stream = openaiChatStream({ texts, usage })
  const { url, upstream, settled, metric } = await startProxy(t, { filters: [tokenFilter()], handle() {} })
  const socket = net.connect(new URL(url).port, '127.0.0.1')
  socket.write(
    `POST ${CHAT} HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}`.repeat(
      3
    )
  )
  await until(() => upstream.requests.length === 3)
  socket.destroy()
  for (const { response } of upstream.requests) sends(stream)(undefined, response)
  t.equal((await settled(3)).length, 3)
  t.equal(await metric('reservations_active'), 0)
})

t.test('closing the app waits for an answer that is still due', async (t) => {
  const proxy = await proxyFor(t)
  const client = CLIENTS['HTTP/1.1'].call(proxy.url)
  const response = await proxy.reached()
  client.leave()
  await proxy.noticedLeaving()
  const closing = proxy.app.close()
  await until(() => !proxy.app.server.listening)
  uses(usage)(undefined, response)
  await closing
  t.has(proxy.records, [{ cost: 511 }])
})

t.test('closing the app gives up on an answer at its deadline', async (t) => {
  const proxy = await proxyFor(t)
  CLIENTS['HTTP/1.1'].call(proxy.url)
  await proxy.reached()
  await proxy.app.close()
  t.has(proxy.records, [{ cost: ESTIMATE }])
})

t.test('a second try at another provider is charged too', async (t) => {
  const handler = (_request, reply, destination, options) =>
    reply.from(destination, {
      ...options,
      onResponse(_, reply, { stream }) {
        stream.resume()
        reply.from(destination, { body: {} })
      }
    })
  const { post, upstream, settled } = await startProxy(t, { filters: [tokenFilter()], proxy: { handler } })
  upstream.handle = (request, response) => {
    if (upstream.requests.length === 1) response.writeHead(503).end()
    else uses(usage)(request, response)
  }
  t.equal((await post()).status, 200)
  t.equal((await settled(2))[0].cost + (await settled(2))[1].cost, 511)
})
