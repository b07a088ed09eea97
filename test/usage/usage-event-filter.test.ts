import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { UsageEventFilter } from '../../lib/usage/usage-event-filter.js'
import { damaged, pieceSizes, runs } from '../json/fuzz.js'
import { inPieces, openaiChatStream, sseEvent } from '../support/provider-fixtures.js'

function filtered(chunks) {
  const filter = new UsageEventFilter()
  const output = [...chunks.map((chunk) => filter.write(chunk)), filter.end()]
  return Buffer.concat(output.filter(Boolean)).toString('latin1')
}

const usage = { prompt_tokens: 3, completion_tokens: 4 }
const REMOVED = [
  sseEvent({ id: 'a', choices: [], usage, obfuscation: 'xy' }),
  sseEvent({ usage, choices: [], error: null, latency_checkpoint: { total: 3 } }),
  'data:{"choices": [ ],\ndata: "usage": {"total_tokens": 7}}\n\n'
]
const KEPT = [
  sseEvent({ choices: [{ delta: { content: JSON.stringify({ choices: [], usage }) } }], usage: null }),
  sseEvent({ choices: [{ delta: {}, finish_reason: 'stop' }], usage }),
  sseEvent({ usage, choices: [{ delta: { content: 'x'.repeat(9000) } }] }),
  sseEvent({ padding: 'x'.repeat(9000), choices: [], usage }),
  sseEvent({ choices: [], prompt_filter_results: [{ prompt_index: 0 }] }),
  sseEvent({ choices: [], prompt_filter_results: [{ prompt_index: 0 }], usage }),
  sseEvent({ choices: [], error: 'overloaded', usage }),
  sseEvent({ type: 'message_delta', usage }),
  ': still here\n\n',
  '\n',
  sseEvent('[DONE]')
]

t.test('the usage event goes and no other byte does, wherever the stream is cut', async (t) => {
  for (const lineEnd of ['\n', '\r\n', '\r']) {
    const events = openaiChatStream().chunks.map((chunk) => chunk.toString().replaceAll('\n', lineEnd))
    const bytes = Buffer.from(events.join(''))
    const outputs = new Set()
    for (let at = 0; at <= bytes.length; at++)
      outputs.add(filtered([bytes.subarray(0, at), bytes.subarray(at)]))
    t.same([...outputs], [events.toSpliced(-2, 1).join('')])
  }
})

t.test('only events with nothing but usage go, at any chunking', async () => {
  const events = fc.array(fc.constantFrom(...KEPT, ...REMOVED))
  await fc.assert(
    fc.property(events, fc.constantFrom('\n', '\r\n', '\r'), pieceSizes, (stream, lineEnd, sizes) => {
      const join = (list) => list.join('').replaceAll('\n', lineEnd)
      const output = filtered(inPieces(Buffer.from(join(stream)), ...sizes))
      assert.equal(output, join(stream.filter((event) => KEPT.includes(event))))
    }),
    runs(1000)
  )
})

t.test('a whole event that stays comes back at once, as the same object', async (t) => {
  const filter = new UsageEventFilter()
  for (const event of [...KEPT, ...KEPT.map((text) => text.replaceAll('\n', '\r\n'))]) {
    const chunk = Buffer.from(event)
    t.ok(filter.write(chunk) === chunk)
  }
  t.equal(filter.end(), undefined)
})

t.test('an unfinished event waits only while it is short and shows no choice', async (t) => {
  const filter = new UsageEventFilter()
  const write = (text) => filter.write(Buffer.from(text))?.toString()
  t.equal(write('data: 1\n\ndata: {"id":1,'), 'data: 1\n\n')
  t.equal(write('"choices":[{"delta"'), 'data: {"id":1,"choices":[{"delta"')
  t.equal(write(':{}}]}\n\ndata: "'), ':{}}]}\n\n')
  t.equal(write('x'.repeat(9000))?.length, 9007)
})

t.test('damaged streams lose at most their usage events, whatever the chunking', async () => {
  const sample = Buffer.concat(openaiChatStream().chunks)
  await fc.assert(
    fc.property(damaged([sample]), pieceSizes, (bytes, sizes) => {
      const output = filtered([bytes])
      assert.equal(filtered(inPieces(bytes, ...sizes)), output)
      assert.equal(output.split('"delta"').length, bytes.toString('latin1').split('"delta"').length)
    }),
    runs(3000)
  )
})
