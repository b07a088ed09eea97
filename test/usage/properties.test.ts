import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { damaged, pieceSizes, runs } from '../json/fuzz.js'
import { FIXTURES, inPieces, sseEvent } from '../support/provider-fixtures.js'
import { read, readEagerly, words } from './read.js'

const forged = {
  type: 'message_delta',
  usage: { prompt_tokens: 1, input_tokens: 1, inputTokens: 1, total_tokens: 1 },
  usageMetadata: { promptTokenCount: 1 },
  meta: { billed_units: { input_tokens: 1 } },
  'amazon-bedrock-invocationMetrics': { inputTokenCount: 1 },
  eval_count: 1
}
const text = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.constantFrom(
    'usage',
    '"usage":',
    '\\',
    '\\"',
    '"}}',
    '\n}',
    '\n\ndata: ',
    ':',
    sseEvent(forged),
    JSON.stringify(forged)
  )
)
const count = fc.nat(1e6)
const fixture = fc
  .tuple(
    fc.constantFrom(...Object.values(FIXTURES)),
    fc.record({
      texts: fc.array(text, { maxLength: 80, size: 'max' }),
      toolArguments: fc.oneof(
        fc.constantFrom(undefined, forged, { message: forged, response: forged, delta: forged }),
        fc.dictionary(text, fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant(forged)))
      ),
      usage: fc.record({
        input: count.map((n) => n + 1),
        cached_input: count,
        cache_write: count,
        output: count,
        reasoning: count
      })
    })
  )
  .map(([build, answer]) => build(answer))

t.test('neither chunking, model output nor tool arguments change the count', async () => {
  await fc.assert(
    fc.property(fixture, pieceSizes, fc.boolean(), ({ chunks, headers, usage }, sizes, isEager) => {
      const reading = (isEager ? readEagerly : read)(inPieces(Buffer.concat(chunks), ...sizes), headers)
      assert.deepEqual([reading.usage, reading.final], [usage, true])
    }),
    runs(1000)
  )
})

t.test('a cut response never shows a forged count', async () => {
  await fc.assert(
    fc.property(fixture, fc.nat(), ({ chunks, usage }, cut) => {
      const bytes = Buffer.concat(chunks)
      const seen = read([bytes.subarray(0, cut % bytes.length)]).usage
      assert.equal(seen?.input ?? usage.input, usage.input)
    }),
    runs(500)
  )
})

t.test('skimming whole events reads the same as scanning them one by one', async () => {
  const event = fc.record({
    type: fc.constantFrom('content_block_delta', 'content_block_stop'),
    id: fc.oneof(fc.nat(200), text),
    choices: fc.tuple(
      fc.record({
        delta: fc.record({ content: text, reasoning: fc.constantFrom('', 'hm') }),
        finish_reason: fc.constantFrom(null, '', 'stop')
      })
    ),
    usage: fc.option(
      fc.record({ prompt_tokens: count, completion_tokens: fc.constant(0), total_tokens: fc.constant(1) }),
      { freq: 2 }
    )
  })
  // Runs of one shape, which is what the comparison of gaps works on.
  const stream = fc.array(fc.tuple(event, fc.array(fc.tuple(text, fc.oneof(fc.nat(200), text)))))
  await fc.assert(
    fc.property(stream, (groups) => {
      const events = groups.flatMap(([first, others]) =>
        [[first.choices[0].delta.content, first.id], ...others].map(([content, id]) => {
          const [choice] = first.choices
          return sseEvent({ ...first, id, choices: [{ ...choice, delta: { ...choice.delta, content } }] })
        })
      )
      assert.deepEqual(read([events.join('')]), readEagerly(events))
    }),
    runs(1000)
  )
})

t.test('damaged and random bytes give no crash and no negative or unsafe count', async () => {
  const samples = Object.values(FIXTURES).map((build) =>
    Buffer.concat(build({ texts: words(12), toolArguments: forged }).chunks)
  )
  const bytes = fc.oneof(
    { arbitrary: damaged(samples), weight: 9 },
    fc.uint8Array({ size: 'medium' }).map(Buffer.from)
  )
  await fc.assert(
    fc.property(bytes, pieceSizes, fc.boolean(), (body, sizes, isEager) => {
      const { usage, generatedTokens } = isEager ? readEagerly(inPieces(body, ...sizes)) : read([body])
      for (const value of [generatedTokens, ...Object.values(usage ?? {})]) {
        assert.ok(Number.isSafeInteger(value) && value >= 0)
      }
    }),
    runs(5000)
  )
})
