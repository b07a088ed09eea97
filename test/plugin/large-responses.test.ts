import { once } from 'node:events'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { openaiChatStream } from '../support/provider-fixtures.js'
import { open, sends, startProxy, tokenFilter } from '../support/proxy.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

function liveBytes() {
  collectGarbage()
  collectGarbage()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

const { chunks: events } = openaiChatStream()
const usage = '"usage":{"prompt_tokens":21,"completion_tokens":5}'
const RESPONSES = {
  'a 1 GB stream': ['text/event-stream', 1e9, events[0], events[1], Buffer.concat(events.slice(-3))],
  'a 200 MB list of numbers': [
    'application/json',
    2e8,
    '{"data":[',
    '{"embedding":[0.0123,-0.4567]},',
    `{}],${usage}}`
  ],
  'a 200 MB string': [
    'application/json',
    2e8,
    '{"choices":[{"message":{"content":"',
    'the \\"usage\\": ',
    `"}}],${usage}}`
  ]
}

for (const [name, [type, size, head, repeated, tail]] of Object.entries(RESPONSES)) {
  t.test(`${name} passes in flat memory, and its usage is found`, async (t) => {
    const block = Buffer.from(String(repeated).repeat(Math.ceil(65_536 / repeated.length)))
    function* body() {
      yield head
      for (let sent = 0; sent < size; sent += block.length) yield block
      yield tail
    }
    const { url, settled } = await startProxy(t, {
      filters: [tokenFilter()],
      handle: (_, response) => Readable.from(body()).pipe(response.writeHead(200, { 'content-type': type }))
    })

    const before = liveBytes()
    const growth = []
    let received = 0
    const [response] = await once(open(url, { body: { stream: type !== 'application/json' } }), 'response')
    for await (const chunk of response) {
      received += chunk.length
      if (received > ((growth.length + 1) * size) / 8) growth.push(liveBytes() - before)
    }
    t.ok(received >= size)
    t.ok(
      growth.length >= 7 && Math.max(...growth) < 16e6,
      `live memory grew by at most ${Math.max(...growth)} bytes`
    )
    t.has(await settled(), [{ cost: 26, source: 'reported' }])
  })
}

t.test(
  'a client that stops reading a large answer holds the upstream back, and then gets it whole',
  async (t) => {
    const numbers = Array.from({ length: 6_000_000 }, (_, n) => n).join()
    const answer = Buffer.from(`{"data":[${numbers}],${usage}}`)
    let sent = 0
    function* blocks() {
      for (; sent < answer.length; sent += 50_000) yield answer.subarray(sent, sent + 50_000)
    }
    const { url, settled } = await startProxy(t, {
      filters: [tokenFilter()],
      handle: (_, response) =>
        Readable.from(blocks()).pipe(response.writeHead(200, { 'content-type': 'application/json' }))
    })
    const [response] = await once(open(url, { body: {} }), 'response')
    for (let before = -1; before !== sent; await setTimeout(100)) before = sent
    t.ok(sent < answer.length / 2, `${sent} of ${answer.length} bytes were taken from the upstream`)
    t.ok((await buffer(response)).equals(answer))
    t.has(await settled(), [{ cost: 26, source: 'reported' }])
  }
)

t.test('a reader that pauses a large answer gets nothing until it resumes', async (t) => {
  const answer = Buffer.from(`{"text":"${'a'.repeat(3_000_000)}",${usage}}`)
  let whilePaused = 0
  function onResponse(_request, reply, { stream }) {
    let isPaused = false
    let length = 0
    stream.on('end', () => reply.removeHeader('content-length').send({ length }))
    stream.on('data', (chunk) => {
      whilePaused += Number(isPaused)
      length += chunk.length
      isPaused = stream.pause().isPaused()
      setImmediate(() => (isPaused = stream.resume().isPaused()))
    })
  }
  const { post } = await startProxy(t, {
    filters: [tokenFilter()],
    proxy: { replyOptions: { onResponse } },
    handle: sends({ headers: { 'content-type': 'application/json' }, chunks: [answer] })
  })
  t.same((await post()).json(), { length: answer.length })
  t.equal(whilePaused, 0)
})
