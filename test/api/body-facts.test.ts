import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { parsedBodyFacts, readBodyFacts } from '../../lib/api/body-facts.js'
import { damaged, runs } from '../json/fuzz.js'
import { bodies, spelt } from './bodies.js'

const factsOfText = (text) => readBodyFacts(Buffer.from(text))

/** The facts of a body, which must be the same from its bytes and from its parsed form. */
function factsOf(body) {
  const bytes = Buffer.from(JSON.stringify(body))
  const facts = readBodyFacts(bytes)
  assert.deepEqual(parsedBodyFacts(body, bytes.length), facts)
  return facts
}

t.test('an empty body has no facts but its size', async (t) => {
  t.strictSame(factsOf({}), {
    hasTwins: false,
    hasFiles: false,
    model: undefined,
    outputCap: undefined,
    choices: 1,
    textBytes: 2,
    mediaCount: 0,
    stream: false,
    includesUsage: false,
    background: false,
    modelIsAmbiguous: false,
    capFields: [],
    toolModels: [],
    usesStoredContext: false,
    lowestCap: 1
  })
})

t.test("the cap is read from each API's field, and is the largest of several", async (t) => {
  for (const body of [
    { max_tokens: 70 },
    { max_tokens: 5, max_completion_tokens: 70 },
    { max_output_tokens: 70 },
    { generationConfig: { maxOutputTokens: 70 } },
    { generation_config: { max_output_tokens: 70 } },
    { inferenceConfig: { maxTokens: 70 } },
    { inferenceConfig: { max_new_tokens: 70 } },
    { textGenerationConfig: { maxTokenCount: 70 } },
    { max_gen_len: 70 },
    { options: { num_predict: 69.5 }, metadata: { max_tokens: 900 } }
  ]) {
    t.equal(factsOf(body).outputCap, 70)
  }
})

t.test('a cap that is not a positive number is absent, and a huge one saturates', async (t) => {
  for (const cap of [-1, 0, '100', null, true, [5], {}])
    t.equal(factsOf({ max_tokens: cap }).outputCap, undefined)
  for (const cap of ['1e308', '1e999', '9'.repeat(30)]) {
    const most = Number.MAX_SAFE_INTEGER
    t.match(factsOfText(`{"max_tokens":${cap},"n":${cap}}`), { outputCap: most, choices: most })
  }
})

t.test('choices and switches are read as a lenient server would', async (t) => {
  t.equal(factsOf({ n: 2, best_of: '8' }).choices, 8)
  t.equal(factsOf({ generation_config: { candidate_count: 3 }, n: -4 }).choices, 3)
  for (const yes of [true, 'true', 'True', 1])
    t.match(factsOf({ stream: yes, background: yes }), { stream: true, background: true })
  for (const no of [false, 'false', 0, null])
    t.match(factsOf({ stream: no, background: no }), { stream: false, background: false })
  t.ok(factsOf({ stream_options: { include_usage: true } }).includesUsage)
  t.notOk(factsOf({ stream_options: { include_usage: 'true' } }).includesUsage)
})

t.test('a repeated key is read in the way that cannot get round a budget', async (t) => {
  t.equal(factsOfText('{"max_tokens":900,"max_tokens":1}').outputCap, 900)
  t.equal(factsOfText('{"max_tokens":1,"max_\\u0074okens":900}').outputCap, 900)
  t.equal(factsOfText('{"max_tokens":1,"max_tokens":null}').outputCap, undefined)
  t.equal(factsOfText('{"options":{"num_predict":1},"options":{}}').outputCap, undefined)
  t.equal(factsOfText('{"model":"large","model":"l\\u0061rge"}').model, 'large')
  t.has(factsOfText('{"model":"small","model":"large"}'), { model: undefined, modelIsAmbiguous: true })
  t.ok(factsOfText('{"background":true,"background":false}').background)
  t.notOk(factsOfText('{"stream_options":{"include_usage":true},"stream_options":null}').includesUsage)
  t.notOk(factsOfText('{"stream_options":{"include_usage":false,"include_usage":true}}').includesUsage)
})

t.test('stored context and the lowest cap are noticed', async (t) => {
  for (const body of [
    { previous_response_id: 'r' },
    { conversation: { id: 'c' } },
    { prompt: { id: 'p' } },
    { Previous_Response_Id: 'r' },
    { cachedContent: 'c' }
  ]) {
    t.ok(factsOf(body).usesStoredContext)
  }
  t.notOk(factsOf({ previous_response_id: null, prompt: 'text' }).usesStoredContext)
  const thinking = { type: 'enabled', budget_tokens: 2048 }
  t.equal(factsOf({ thinking }).lowestCap, 2049)
  t.equal(factsOf({ additionalModelRequestFields: { thinking } }).lowestCap, 2049)
  t.equal(factsOf({ input: 'hello' }).lowestCap, 16)
})

t.test('an input item that is only an id is stored context, however the key is spelt', async (t) => {
  const own = [
    { id: 'msg_1', role: 'assistant', content: [{ id: 'nested' }] },
    { id: 'fc_1', type: 'function_call', call_id: 'call_1' },
    { id: 'rs_1', type: 'reasoning', encrypted_content: 'gAAA' },
    { id: null },
    'id'
  ]
  t.notOk(factsOf({ unknown: [{ id: 'other' }], input: own, messages: [{ id: 'm' }] }).usesStoredContext)
  t.notOk(factsOf({ input: { messages: { id: 'm' } } }).usesStoredContext)
  for (const fields of ['"id":"m","id":null', '"id":"m","role":null,"role":"user"'])
    t.ok(factsOfText(`{"input":[{${fields}}]}`).usesStoredContext, fields)
  for (const item of [
    { type: 'item_reference', role: 'user' },
    {},
    { type: 'reasoning', encrypted_content: '' }
  ]) {
    const body = { input: [...own, { ...item, id: 'stored' }] }
    t.ok(factsOf(body).usesStoredContext)
    for (const key of ['\\u0069d', 'i\\u0064', '\\u0069\\u0064'])
      t.ok(factsOfText(JSON.stringify(body).replace('"id":"stored"', `"${key}" :"stored"`)).usesStoredContext)
  }
})

const data = 'iVBORw0KGg/+'.repeat(1000)
const url = `data:image/png;base64,${data}`
const message = (part) => ({ messages: [{ role: 'user', content: [{ type: 'text', text: 'Look' }, part] }] })
const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data } }

t.test('inline media is counted as a piece, not by its bytes', async (t) => {
  for (const body of [
    message({ type: 'image_url', image_url: { url } }),
    message({ input_audio: { data, format: 'wav' } }),
    message(image),
    message({ type: 'tool_result', content: [image] }),
    message({ image: { format: 'png', source: { bytes: data } } }),
    message({ document: { source: { bytes: data }, format: 'pdf' } }),
    { input: [{ content: [{ type: 'input_image', image_url: url }] }] },
    { contents: [{ parts: [{ inline_data: { data, mime_type: 'video/mp4' } }] }] },
    { messages: [{ content: 'Look', images: [data] }] }
  ]) {
    const { mediaCount, textBytes } = factsOf(body)
    t.ok(mediaCount === 1 && textBytes < 200, JSON.stringify(body).replace(data, ''))
    t.match(factsOfText(JSON.stringify(body).replaceAll('/', '\\/')), { mediaCount: 1 })
  }
})

t.test('an image given by its address is a piece too', async (t) => {
  const address = 'https://example.test/tide.png'
  for (const [body, mediaCount] of [
    [message({ type: 'image_url', image_url: { url: address } }), 1],
    [{ input: [{ content: [{ image_url: address }, { image_url: url }, { image_url: null }] }] }, 2],
    [message({ text: 'image_url', input: { image_url: address } }), 0]
  ]) {
    t.match(factsOf(body), { mediaCount, hasFiles: false })
  }
})

t.test('prompt text cannot pass as media', async (t) => {
  for (const body of [
    { messages: [{ content: url }] },
    { input: url, prompt: data },
    message({ type: 'text', text: url }),
    message({ type: 'tool_use', input: image }),
    message({ type: 'document', source: { data, type: 'text' } }),
    message({ document: { format: 'txt', source: { bytes: data } } }),
    message({ file: { file_data: `data:text/plain;base64,${data}` } }),
    { contents: [{ parts: [{ inlineData: { mimeType: 'text/plain', data } }] }] },
    {
      contents: [
        { parts: [{ functionResponse: { response: { inlineData: { mimeType: 'image/png', data } } } }] }
      ]
    },
    { tools: [message(image)] }
  ]) {
    t.match(factsOf(body), { mediaCount: 0, textBytes: JSON.stringify(body).length })
  }
  t.equal(factsOfText(JSON.stringify(message(image)).replace('"}}', '","type":"text"}}')).mediaCount, 0)
})

t.test('what is not one JSON object has no facts', async (t) => {
  for (const text of [
    '',
    '[]',
    '"a"',
    '{',
    '{"a"}',
    '{"a":}',
    '{"a":1,}',
    '{"a":tru}',
    '{"a":01}',
    '{"a":[}',
    '{} x',
    '{"options":{"a"}}',
    // A lenient parser finds `n` in these, between the two quotes that a strict one takes for a string's ends.
    `{"messages":['"'],"n":8,"stop":['"']}`,
    '{"messages":[#"\n],"n":8,"stop":[#"\n]}',
    '{"messages":[/*"*/],"n":8,"stop":[/*"*/]}'
  ]) {
    t.equal(factsOfText(text), undefined, text)
  }
})

t.test('a byte order mark, NaN and deep nesting hide nothing', async (t) => {
  t.equal(factsOfText('\uFEFF {"temperature":NaN,"model":"m"}\n').model, 'm')
  const text = `{"messages":${'['.repeat(200_000)}"${data}"${']'.repeat(200_000)},"model":"m"}`
  t.match(factsOfText(text), { model: 'm', mediaCount: 0 })
  t.ok(parsedBodyFacts(JSON.parse(text), undefined).textBytes > 400_000)
})

t.test('a parsed body of unknown size is measured', async (t) => {
  const body = { model: 'm', n: 2, messages: [{ content: 'größe'.repeat(100) }] }
  t.equal(parsedBodyFacts(body, undefined).textBytes, Buffer.byteLength(JSON.stringify(body)))
})

t.test('the facts of the bytes are those of what JSON.parse makes of them', async () => {
  await fc.assert(
    fc.property(spelt(bodies), (bytes) => {
      assert.deepEqual(readBodyFacts(bytes), parsedBodyFacts(JSON.parse(bytes.toString()), bytes.length))
    }),
    runs(2000)
  )
})

t.test('media and files are found in whichever messages have them', async () => {
  const content = fc.constantFrom(
    'say "hi"',
    data,
    '-'.repeat(300),
    [{ source: { type: 'base64', data } }],
    [{ text: data }, { image_url: { url: `data:image/png;base64,${data}` } }],
    [{ file: { file_id: 'f' } }],
    [{ image_url: { url: 'https://example.test' } }, { image_url: null }],
    [{ id: 'nested' }, { image_url: url }],
    [{ audio: null }]
  )
  const mark = fc.constantFrom('item_reference', 'text', '', null, 1)
  const fields = { content, id: mark, type: mark, role: mark }
  const item = fc.oneof(
    fc.record(fields, { requiredKeys: [] }),
    fc.record({ images: fc.array(fc.constant(data)) }),
    content
  )
  const keys = fc.constantFrom('messages', 'input', 'images', 'tools', 'unknown')
  await fc.assert(
    fc.property(spelt(fc.dictionary(keys, fc.oneof(fc.array(item, { maxLength: 5 }), content))), (bytes) => {
      assert.deepEqual(readBodyFacts(bytes), parsedBodyFacts(JSON.parse(bytes.toString()), bytes.length))
    }),
    runs(500)
  )
})

t.test('a damaged body gives no crash, and has facts whenever it still parses', async () => {
  const source = { type: 'base64', data: data.slice(0, 300) }
  const sample = { model: 'm', max_tokens: 50, n: 2, options: { num_predict: 9 }, ...message({ source }) }
  await fc.assert(
    fc.property(damaged([Buffer.from(JSON.stringify(sample))]), (bytes) => {
      const facts = readBodyFacts(bytes)
      if (!facts) return assert.throws(() => assert.equal(JSON.parse(bytes.toString()).constructor, Object))
      for (const value of [facts.outputCap ?? 1, facts.choices, facts.textBytes, facts.lowestCap]) {
        assert.ok(Number.isSafeInteger(value) && value > 0)
      }
    }),
    runs(5000)
  )
})
