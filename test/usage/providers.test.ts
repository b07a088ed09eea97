import t from 'tap'
import { toUsage } from '../../lib/usage/normalize.js'
import { counts, FIXTURES, openaiEmbeddings, sseEvent } from '../support/provider-fixtures.js'
import { read, readerOf } from './read.js'

const usage = { input: 11, cached_input: 200, cache_write: 3000, output: 47, reasoning: 500 }

for (const [name, build] of Object.entries({ ...FIXTURES, openaiEmbeddings })) {
  t.test(`${name} gives its five counts, whatever the content type says`, async (t) => {
    const fixture = build({ usage })
    for (const type of [fixture.headers['content-type'], undefined, 'text/plain', 'text/event-stream']) {
      const reading = read(fixture.chunks, { ...fixture.headers, 'content-type': type })
      t.same([reading.usage, reading.final], [fixture.usage, true], String(type))
    }
    t.equal(readerOf(fixture.chunks).streamed, fixture.streamed)
    t.equal(readerOf(fixture.chunks.slice(0, 1), fixture.headers).streamed, fixture.streamed)
  })
}

const chat = { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 }
const SHAPES = {
  'a prompt count includes its cached tokens': [
    { prompt_tokens: 9000, completion_tokens: 1000, prompt_tokens_details: { cached_tokens: 8000 } },
    { input: 1000, cached_input: 8000, output: 1000 }
  ],
  'cached tokens above the prompt leave no negative count': [
    { ...chat, prompt_tokens_details: { cached_tokens: 163 } },
    { cached_input: 100, output: 10 }
  ],
  'reasoning above the completion leaves no negative count': [
    { ...chat, completion_tokens_details: { reasoning_tokens: 11 } },
    { input: 100, reasoning: 10 }
  ],
  'xAI has reasoning beside the completion': [
    { ...chat, total_tokens: 150, completion_tokens_details: { reasoning_tokens: 40 } },
    { input: 100, output: 10, reasoning: 40 }
  ],
  'what a total has beyond the counts is input': [
    { ...chat, total_tokens: 135 },
    { input: 125, output: 10 }
  ],
  'a total alone is input': [{ total_tokens: 9 }, { input: 9 }],
  'DeepSeek has cache hits': [
    { ...chat, prompt_cache_hit_tokens: 64 },
    { input: 36, cached_input: 64, output: 10 }
  ],
  'Mistral has cached tokens': [
    { ...chat, num_cached_tokens: 64 },
    { input: 36, cached_input: 64, output: 10 }
  ],
  'null details are absent': [
    { ...chat, prompt_tokens_details: null },
    { input: 100, output: 10 }
  ],
  'Anthropic adds compaction to the top-level counts': [
    {
      input_tokens: 30,
      output_tokens: 4,
      iterations: [
        { type: 'compaction', input_tokens: 70_000, output_tokens: 60, cache_read_input_tokens: 5 },
        { type: 'message', input_tokens: 30, output_tokens: 4 }
      ]
    },
    { input: 70_030, cached_input: 5, output: 64 }
  ],
  'a fraction is rounded up': [{ prompt_tokens: 1.5 }, { input: 2 }],
  'a huge count saturates': [{ prompt_tokens: 1e308 }, { input: 2 ** 48 }],
  'a negative count is no usage': [{ ...chat, completion_tokens: -10 }],
  'a negative detail is no usage': [{ ...chat, prompt_tokens_details: { cached_tokens: -1 } }],
  'a quoted count is no usage': [{ ...chat, prompt_tokens: '100' }],
  'a negative total is no usage': [{ ...chat, total_tokens: -1 }],
  'seconds are no usage': [{ type: 'duration', seconds: 9 }],
  'an empty object is no usage': [{}]
}

for (const [rule, [fields, expected]] of Object.entries(SHAPES)) {
  t.test(rule, async (t) => {
    t.strictSame(read([JSON.stringify({ usage: fields })]).usage, expected && counts(expected))
    t.strictSame(toUsage(fields), expected && counts(expected))
  })
}

t.test("Groq's usage counts once, in either place or both", async (t) => {
  for (const event of [{ x_groq: { usage: chat } }, { x_groq: { usage: chat }, usage: chat }]) {
    t.same(read([sseEvent(event), sseEvent('[DONE]')]).usage, counts({ input: 100, output: 10 }))
  }
})

t.test("Anthropic's delta replaces the fields that it has, and keeps the others", async (t) => {
  const stream = (start, ...deltas) =>
    read([
      sseEvent({ type: 'message_start', message: { usage: start } }),
      ...deltas.map((usage) => sseEvent({ type: 'message_delta', usage })),
      sseEvent({ type: 'message_stop' })
    ]).usage
  const input = { input_tokens: 9, cache_read_input_tokens: 1 }
  const expected = counts({ input: 9, cached_input: 1, output: 16 })
  t.same(stream(input, { ...input, output_tokens: 16 }), expected)
  t.same(stream(input, { input_tokens: null, output_tokens: 16 }), expected)
  t.same(stream({ input_tokens: 0 }, { ...input, output_tokens: 3 }, { output_tokens: 16 }), expected)
  t.same(
    stream(
      { input_tokens: 0, output_tokens: 0 },
      { input_tokens: 40, cache_creation_input_tokens: 50, output_tokens: 5 }
    ),
    counts({ input: 40, cache_write: 50, output: 5 })
  )
})

t.test("Gemini's last counts win even when they fall, and tool prompts are input", async (t) => {
  const events = [
    { promptTokenCount: 15, totalTokenCount: 15 },
    { promptTokenCount: 13, toolUsePromptTokenCount: 100, candidatesTokenCount: 8, totalTokenCount: 121 },
    { trafficType: 'ON_DEMAND' }
  ].map((usageMetadata) => sseEvent({ usageMetadata }))
  t.same(read(events).usage, counts({ input: 113, output: 8 }))
})

t.test("Cohere's embeddings and Ollama without a prompt count are read", async (t) => {
  t.same(read(['{"meta":{"billed_units":{"input_tokens":7}}}']).usage, counts({ input: 7 }))
  t.same(read(['{"done":true,"eval_count":12}']).usage, counts({ output: 12 }))
})

t.test("Bedrock's headers count without a body, and not when they are invalid", async (t) => {
  const name = 'x-amzn-bedrock-input-token-count'
  t.same(read([], { [name]: '12' }), { usage: counts({ input: 12 }), final: true, generatedTokens: 0 })
  for (const value of ['-1', '', 'many', ['1', '2']]) t.equal(read([], { [name]: value }).usage, undefined)
})

t.test('a handler may report any of the five counts, or what its SDK returned', async (t) => {
  t.same(toUsage({ output: 3, reasoning: 0.5 }), counts({ output: 3, reasoning: 1 }))
  t.same(toUsage({ promptTokenCount: 4, thoughtsTokenCount: 2 }), counts({ input: 4, reasoning: 2 }))
  t.same(toUsage({ billedUnits: { inputTokens: 4, outputTokens: 2 } }), counts({ input: 4, output: 2 }))
  t.same(toUsage({ inputTokens: 4, outputTokens: 2, totalTokens: 6 }), counts({ input: 4, output: 2 }))
  for (const value of [undefined, null, 5, [], { input: -1 }, { input: NaN }, { output: '3' }]) {
    t.equal(toUsage(value), undefined)
  }
})
