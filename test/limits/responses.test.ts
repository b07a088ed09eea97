import { gzipSync } from 'node:zlib'
import t from 'tap'
import { awsMessage, sseEvent } from '../support/provider-fixtures.js'
import { sends } from '../support/proxy.js'
import { jsonOfSize, MIB, startCapped } from './capped.js'

const usage = { prompt_tokens: 20, completion_tokens: 10 }
const REPORTED = { source: 'reported', cost: 30 }
const ESTIMATED = { source: 'approximated', cost: 500 }

const gateway = await startCapped(t, { reserved_tokens: 500 })

function answerWith(chunks, headers = {}, request = { max_tokens: 100 }) {
  gateway.upstream.handle = sends({
    chunks: chunks.map((chunk) => (typeof chunk === 'string' ? Buffer.from(chunk) : chunk)),
    headers: { 'content-type': 'application/json', ...headers }
  })
  return gateway.charged(request)
}

t.test('a usage object is read up to 256 KiB; past that the call costs its estimate', async (t) => {
  for (const [size, record] of [
    [256 * 1024, REPORTED],
    [256 * 1024 + 1, ESTIMATED],
    [16 * MIB, ESTIMATED]
  ]) {
    const body = `{"usage":${jsonOfSize(size, (padding) => ({ ...usage, padding }))}}`
    const response = await answerWith([body])
    t.has(response.record, record, `${size} bytes`)
    t.ok(response.text === body, 'the client gets it all')
  }
})

t.test('an event has no limit of size or depth', async (t) => {
  const deep = `${'{"a":['.repeat(1e6)}${']}'.repeat(1e6)}`
  for (const value of [deep, `"${'x'.repeat(16 * MIB)}"`]) {
    const event = `{"image":${value},"usage":${JSON.stringify(usage)}}`
    t.has((await answerWith([event])).record, REPORTED)
    t.has((await answerWith([sseEvent(event)], { 'content-type': 'text/event-stream' })).record, REPORTED)
  }
})

t.test(
  'a usage event that the client did not ask for is hidden up to 8 KiB, and counted at any size',
  async (t) => {
    for (const [size, isShown] of [
      [8192, false],
      [8193, true]
    ]) {
      const data = jsonOfSize(size - sseEvent('').length, (id) => ({ id, choices: [], usage }))
      const events = [sseEvent(data), sseEvent('[DONE]')]
      const { text, record } = await answerWith(
        events,
        { 'content-type': 'text/event-stream' },
        { stream: true }
      )
      t.equal(text.includes('usage'), isShown)
      t.has(record, REPORTED)
    }
  }
)

t.test('a message of an AWS event stream is read up to 1 MiB', async (t) => {
  const message = (padding) =>
    awsMessage('metadata', { usage: { inputTokens: 20, outputTokens: 10 }, padding })
  const sized = (size) => [message('x'.repeat(size - message('').length))]
  t.has((await answerWith(sized(MIB))).record, REPORTED)
  t.has((await answerWith(sized(MIB + 1))).record, ESTIMATED)
})

t.test('an answer that inflates more than 200 times is read up to 64 MiB', async (t) => {
  const spaces = gzipSync(Buffer.alloc(MIB, ' '))
  const opening = `{"usage":${JSON.stringify(usage)},"a":0`
  const inflatingTo = (mebibytes, extraBytes) => [
    gzipSync(opening.padEnd(MIB - 1 + extraBytes)),
    ...Array(mebibytes - 1).fill(spaces),
    gzipSync('}')
  ]
  for (const [chunks, record] of [
    [inflatingTo(64, 0), REPORTED],
    [inflatingTo(64, 1), ESTIMATED],
    [inflatingTo(4096, 0), ESTIMATED]
  ]) {
    const response = await answerWith(chunks, { 'content-encoding': 'gzip' })
    t.has(response.record, record)
    t.ok(response.bytes.equals(Buffer.concat(chunks)), 'the client gets it all')
  }
})

t.test('the first 1,000 iterations of an Anthropic answer count', async (t) => {
  const iterations = Array(1001).fill({ type: 'compaction', input_tokens: 1 })
  const body = JSON.stringify({ usage: { input_tokens: 0, output_tokens: 0, iterations } })
  t.has((await answerWith([body])).record, { input: 1000 })
})

t.test('response headers past 16 KiB give 502, at the estimate', async (t) => {
  const response = await answerWith([JSON.stringify({ usage })], { 'x-padding': 'x'.repeat(16 * 1024) })
  t.has(response, { status: 502, record: ESTIMATED })
})

t.test('a count past 2^48 is taken as that', async (t) => {
  const body = JSON.stringify({ usage: { prompt_tokens: 2 ** 48 + 1, completion_tokens: 1e300 } })
  t.has((await answerWith([body])).record, { input: 2 ** 48, output: 2 ** 48 })
})

t.test('none of these answers took much memory', (t) => gateway.staysUnder(t, 300))
