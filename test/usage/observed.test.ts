import t from 'tap'
import { observedUsage } from '../../lib/usage/observed.js'
import * as fixtures from '../support/provider-fixtures.js'
import { read, readEagerly, readerOf, words } from './read.js'

const { counts, FIXTURES, sseEvent } = fixtures
const streams = Object.entries(FIXTURES).filter(([, build]) => build().streamed)
const chatEvent = (delta, extra = {}) => sseEvent({ choices: [{ delta, ...extra }] })

for (const [name, build] of streams) {
  t.test(`${name} cut half way is not final, and shows half its output`, async (t) => {
    const { chunks, headers } = build({ texts: words(400), usage: { input: 21, output: 400 } })
    const reader = readerOf(chunks.slice(0, 200), headers)
    t.notOk(reader.hasFinished())
    const { final, generatedTokens } = reader.read()
    t.notOk(final)
    t.ok(generatedTokens > 195 && generatedTokens <= 200, `${generatedTokens} tokens`)
    t.ok(readerOf(chunks, headers).hasFinished())
  })
}

t.test('a stream has finished before its usage comes', async (t) => {
  for (const [name, eventsLeft] of Object.entries({
    openaiChatStream: 2,
    openaiResponsesStream: 1,
    anthropicStream: 2,
    bedrockConverseStream: 1,
    bedrockInvokeStream: 2,
    cohereStream: 1
  })) {
    const reader = readerOf(FIXTURES[name]().chunks.slice(0, -eventsLeft))
    t.ok(reader.hasFinished(), name)
    t.notOk(reader.read().final, name)
  }
})

t.test('a tool that the provider runs is noticed wherever the stream is cut, and no other', async (t) => {
  const item = (type) => sseEvent({ type: 'response.output_item.added', item: { id: 'item_1', type } })
  const block = (type, input = {}) =>
    sseEvent({ type: 'content_block_start', content_block: { type, input } })
  const delta = (delta) => sseEvent({ type: 'response.output_text.delta', delta })
  for (const [event, isHosted] of [
    [item('web_search_call'), true],
    [item('mcp_list_tools'), true],
    [item('shell_call'), true],
    [block('server_tool_use'), true],
    [block('web_search_tool_result'), true],
    [item('function_call'), false],
    [block('tool_use', { type: 'server_tool_use' }), false],
    [delta(item('web_search_call')), false],
    [sseEvent({ type: 'response.created', response: { tools: [{ type: 'web_search' }] } }), false]
  ]) {
    const stream = ['a', 'b', 'c'].map(delta).join('') + event + delta('d') + delta('e')
    const answers = new Set()
    for (let at = 0; at <= stream.length; at++) {
      const reader = readerOf([stream.slice(0, at)])
      reader.hasHostedTool()
      reader.write(Buffer.from(stream.slice(at)))
      answers.add(reader.hasHostedTool())
    }
    t.same([...answers], [isHosted], event)
  }
})

t.test('a finish does not count while another choice goes on, or inside tool arguments', async (t) => {
  const finish = chatEvent({}, { finish_reason: 'stop' })
  t.notOk(readerOf([finish, chatEvent({ content: 'more' })]).hasFinished())
  const args = { finishReason: 'STOP', candidates: [{ finishReason: 'STOP' }] }
  const call = sseEvent({ candidates: [{ content: { parts: [{ functionCall: { args } }] } }] })
  t.notOk(readerOf([call, call, call]).hasFinished())
})

t.test('zeros beside generated text are not a final count', async (t) => {
  const body = {
    choices: [{ message: { content: 'some text' } }],
    usage: { prompt_tokens: 0, total_tokens: 0 }
  }
  t.notOk(read([JSON.stringify(body)]).final)
})

t.test('text counts alike in many events, in one, and in a body without usage', async (t) => {
  const text = words(1000).join('')
  for (const chunks of [
    words(1000).map((content) => chatEvent({ content })),
    [chatEvent({ reasoning_content: text })],
    [chatEvent({ tool_calls: [{ function: { arguments: text } }] })],
    [sseEvent({ type: 'content_block_delta', delta: { partial_json: text } })],
    [JSON.stringify({ choices: [{ message: { content: text } }] })],
    fixtures.openaiResponsesStream({ texts: [text] }).chunks.slice(0, -1)
  ]) {
    t.equal(read(chunks).generatedTokens, 1000)
  }
})

t.test('tool arguments that are an object count as output', async (t) => {
  const args = { essay: words(1000).join(''), delta: 'x' }
  const event = sseEvent({ candidates: [{ content: { parts: [{ functionCall: { args } }] } }] })
  const { generatedTokens } = read([event.repeat(3)])
  t.ok(generatedTokens >= 3000 && generatedTokens < 3050, `${generatedTokens} tokens`)
})

t.test('padding, log probabilities, signatures, media and repeats are not output', async (t) => {
  const base64 = 'QUJD'.repeat(500)
  const logprobs = { content: [{ token: 'word', top_logprobs: [{ token: 'other', bytes: [1, 2] }] }] }
  for (const event of [
    sseEvent({ obfuscation: base64, choices: [{ delta: { content: 'word' }, logprobs }] }),
    chatEvent({ content: 'word', audio: { data: base64 } }),
    chatEvent({ reasoning: 'word', reasoning_details: [{ text: 'word' }] }),
    sseEvent({ delta: { thinking: 'word', signature: base64 } }),
    sseEvent({ candidates: [{ content: { parts: [{ text: 'word' }, { inlineData: { data: base64 } }] } }] }),
    sseEvent({ type: 'response.audio.delta', delta: base64 }) + sseEvent({ delta: 'word' })
  ]) {
    t.equal(read([event.repeat(50)]).generatedTokens, 50)
  }
})

const call = { inputTokens: 300, outputCap: 4096, elapsedMs: 500 }
const nothing = { usage: undefined, final: false, generatedTokens: 0 }

t.test('a final count is taken as it is', async (t) => {
  const usage = counts({ input: 5, output: 1 })
  t.same(observedUsage({ usage, final: true, generatedTokens: 90 }, { ...call, elapsedMs: 60_000 }), usage)
})

t.test('stopping early costs the prompt and the text so far', async (t) => {
  t.same(observedUsage({ ...nothing, generatedTokens: 40 }, call), counts({ input: 300, output: 40 }))
  t.same(
    observedUsage(
      { usage: counts({ cached_input: 900, output: 1 }), final: false, generatedTokens: 40 },
      call
    ),
    counts({ cached_input: 900, output: 40 })
  )
})

t.test('time that the text does not explain counts as reasoning', async (t) => {
  const late = { ...call, elapsedMs: 12_000 }
  t.same(
    observedUsage({ ...nothing, generatedTokens: 100 }, late),
    counts({ input: 300, output: 100, reasoning: 300 })
  )
  t.same(observedUsage({ ...nothing, generatedTokens: 900 }, late), counts({ input: 300, output: 900 }))
})

t.test('an approximation stays within the cap, and a reported count is never lowered', async (t) => {
  const capped = { ...call, outputCap: 50, elapsedMs: 600_000 }
  t.same(observedUsage({ ...nothing, generatedTokens: 80 }, capped), counts({ input: 300, output: 50 }))
  const usage = counts({ input: 7, output: 60, reasoning: 5 })
  t.same(observedUsage({ ...nothing, usage }, capped), usage)
})

t.test('a running total is final only once the stream says that it is over', async (t) => {
  const usage = { prompt_tokens: 9, completion_tokens: 2, total_tokens: 11 }
  const running = sseEvent({ choices: [{ delta: { content: 'word' } }], usage })
  t.notOk(read([running]).final)
  t.ok(readEagerly([running, 'data: [DO', 'NE]\n\n']).final)
  t.ok(read([running, sseEvent({ choices: [], usage })]).final)
})
