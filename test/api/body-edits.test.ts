import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import {
  parsedWithIncludeUsage,
  parsedWithOutputCap,
  refusesIncludeUsage,
  withIncludeUsage,
  withOutputCap
} from '../../lib/api/body-edits.js'
import { readBodyFacts } from '../../lib/api/body-facts.js'
import { damaged, runs } from '../json/fuzz.js'
import { bodies, spelt } from './bodies.js'

t.test('include_usage is set by editing only its own bytes', async (t) => {
  const on = '"stream_options":{"include_usage":true}'
  for (const [before, after] of [
    ['{}', `{${on}}`],
    ['\uFEFF{ "seed": 12345678901234567890 }\n', `\uFEFF{${on}, "seed": 12345678901234567890 }\n`],
    ['{"stream_options":null}', `{${on}}`],
    ['{"stream_options":{}}', `{${on}}`],
    ['{"stream_options":{"a":1.0}}', '{"stream_options":{"include_usage":true,"a":1.0}}'],
    ['{"stream_options":{"include_usage":false},"stream_options":0}', `{${on},${on}}`],
    [
      '{"stream_options":{"include_usage":0,"include\\u005fusage":0}}',
      '{"stream_options":{"include_usage":true,"include\\u005fusage":true}}'
    ],
    ['{"cut":', '{"cut":']
  ]) {
    t.equal(withIncludeUsage(Buffer.from(before)).toString(), after)
  }
})

t.test("a cap is lowered where it is, or added in the API's own field", async (t) => {
  for (const [api, before, after] of [
    ['openai_chat', '{}', '{"max_completion_tokens":50}'],
    ['openai_chat', '{"model":"mistral-large-latest"}', '{"max_tokens":50,"model":"mistral-large-latest"}'],
    ['openai_chat', '{"max_tokens":900,"max_tokens":7}', '{"max_tokens":50,"max_tokens":7}'],
    ['openai_chat', '{"max_tokens":"900"}', '{"max_tokens":50}'],
    [
      'openai_chat',
      '{"max_completion_tokens":null,"max_tokens":90}',
      '{"max_completion_tokens":null,"max_tokens":50}'
    ],
    ['openai_completions', '{"max_tokens":null}', '{"max_tokens":50}'],
    ['openai_responses', '{"max_tokens":1}', '{"max_output_tokens":50,"max_tokens":1}'],
    ['anthropic', '{"max_tokens":20}', '{"max_tokens":20}'],
    ['gemini', '{}', '{"generationConfig":{"maxOutputTokens":50}}'],
    ['gemini', '{"generation_config":{}}', '{"generation_config":{"maxOutputTokens":50}}'],
    ['bedrock_converse', '{}', '{"inferenceConfig":{"maxTokens":50}}'],
    ['bedrock_invoke', '{"max_gen_len":512}', '{"max_gen_len":50}'],
    ['bedrock_invoke', '{"prompt":"a"}', undefined],
    ['cohere', '{}', '{"max_tokens":50}'],
    ['ollama', '{"options":{"num_predict":-1}}', '{"options":{"num_predict":50}}'],
    ['other', '{}', undefined],
    ['anthropic', '[]', undefined]
  ]) {
    t.equal(withOutputCap(Buffer.from(before), api, 50)?.toString(), after, `${api} ${before}`)
  }
})

const api = fc.constantFrom(
  'openai_chat',
  'openai_responses',
  'anthropic',
  'gemini',
  'bedrock_converse',
  'bedrock_invoke',
  'ollama',
  'other'
)
const parse = (bytes) => bytes && JSON.parse(bytes.toString())

t.test('editing the bytes is the same as editing a parsed copy, and has its effect', async () => {
  await fc.assert(
    fc.property(spelt(bodies), api, (bytes, name) => {
      const body = parse(bytes)
      const included = withIncludeUsage(bytes)
      assert.deepEqual(parse(included), parsedWithIncludeUsage(body))
      assert.ok(readBodyFacts(included).includesUsage)
      const capped = withOutputCap(bytes, name, 50)
      assert.deepEqual(parse(capped), parsedWithOutputCap(body, name, 50))
      assert.ok(!capped || readBodyFacts(capped).outputCap <= 50)
      assert.deepEqual(body, parse(bytes))
    }),
    runs(2000)
  )
})

t.test('a damaged body that still has facts is edited to effect', async () => {
  const sample =
    '{"max_tokens":900,"stream_options":{"include_usage":false},"options":{"num_predict":99},"a":[{"b":"c"}]}'
  await fc.assert(
    fc.property(damaged([Buffer.from(sample)]), (bytes) => {
      const included = withIncludeUsage(bytes)
      const capped = withOutputCap(bytes, 'ollama', 50)
      if (!readBodyFacts(bytes)) return
      assert.ok(readBodyFacts(included).includesUsage)
      assert.ok(readBodyFacts(capped).outputCap <= 50)
    }),
    runs(5000)
  )
})

t.test("only Mistral's hosted names refuse include_usage", async (t) => {
  for (const model of [
    'mistral-large-latest',
    'open-mixtral-8x7b',
    'Codestral-2501',
    'ft:open-mistral-7b:1:2'
  ]) {
    t.ok(refusesIncludeUsage(model), model)
  }
  for (const model of [
    undefined,
    'gpt-4o',
    'mistralai/Mistral-7B',
    'mistral',
    'mistral-small:24b',
    'Mistral-7B-Instruct-v0.3'
  ]) {
    t.notOk(refusesIncludeUsage(model), String(model))
  }
})
