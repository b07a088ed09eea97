// The calls that go through a gateway. traffic.js describes their fields; `pace` is for proxy-rig.js.
import { tsImport } from 'tsx/esm/api'

const fixtures = await tsImport('../../test/support/provider-fixtures.ts', import.meta.url)

const SENTENCE = 'The tide rises twice a day, and sailors call the weak ones "neaps".\nWhy is that so? '
const WORDS = SENTENCE.split(/(?= )/)
const words = (length) => Array.from({ length }, (_, index) => WORDS[index % WORDS.length])
const text = (length) => SENTENCE.repeat(Math.ceil(length / SENTENCE.length)).slice(0, length)

/** About what an SDK sends, with the user that an authenticating hop has added. */
const sdkHeaders = (n) => ({
  accept: 'application/json',
  'accept-encoding': 'gzip, deflate',
  authorization: 'Bearer sk-bench-0123456789abcdefghijklmnopqrstuvwxyz',
  'user-agent': 'OpenAI/JS 6.49.0',
  'x-user': `user-${n}`
})

function loadOf(request, answer, pace) {
  return {
    path: answer.path,
    headers: sdkHeaders,
    body: Buffer.from(JSON.stringify(request)),
    answer,
    tokens: answer.usage.input + answer.usage.output,
    pace
  }
}

const after = (lighter, load) => ({ ...load, lighter: { ...lighter, pace: { warmUp: 3000 } } })

function chatRequest(messageCount, messageLength) {
  const messages = Array.from({ length: messageCount }, (_, index) => ({
    role: index % 2 ? 'assistant' : 'user',
    content: text(messageLength)
  }))
  return { model: 'gpt-4o-mini', messages, max_tokens: 1024 }
}

const chatAnswer = (input) => fixtures.openaiChat({ texts: words(60), usage: { input, output: 60 } })

export function smallJson(longerWarmUp) {
  const pace = { connections: 16, calls: 1000, warmUp: 8000, slices: 4, ...longerWarmUp }
  return loadOf(chatRequest(1, 200), chatAnswer(50), pace)
}

export function stream({ events = 500, paced = true, asksForUsage = true } = {}) {
  const request = { ...chatRequest(1, 200), stream: true }
  if (asksForUsage) request.stream_options = { include_usage: true }
  const answer = fixtures.openaiChatStream({ texts: words(events), usage: { input: 50, output: events } })
  const pace = paced
    ? { connections: 8, calls: 8, warmUp: 40, slices: 6 }
    : { connections: 8, calls: 48, warmUp: 200, slices: 4 }
  const load = { ...loadOf(request, answer, pace), paced }
  return events > 1 ? after(stream({ events: 1, paced, asksForUsage }), load) : load
}

export function largePrompt(longerPace) {
  const pace = { connections: 4, calls: 32, warmUp: 100, slices: 4, ...longerPace }
  return after(
    loadOf(chatRequest(10, 2000), chatAnswer(5000)),
    loadOf(chatRequest(500, 2000), chatAnswer(250_000), pace)
  )
}

export function embeddings() {
  const input = words(100).map((word) => text(80) + word)
  const answer = fixtures.openaiEmbeddings({ texts: input, usage: { input: 2000 } })
  const request = { model: 'text-embedding-3-small', input }
  return after(
    loadOf(request, fixtures.openaiEmbeddings({ texts: ['tide'] })),
    loadOf(request, answer, { connections: 4, calls: 16, warmUp: 50, slices: 4 })
  )
}

/** The differences are smallest here, so its code is compiled for longer, and in several processes. */
export const SMALL = 'small JSON'
export const repeatsFor = (name) => (name === SMALL ? { runs: 3, rounds: 3 } : { rounds: 3 })

export const PROMPT = '1 MB prompt'
export const EMBEDDINGS = '2 MB embeddings reply'

export const LOADS = {
  [SMALL]: () => smallJson({ warmUp: 12_000, rehearsals: 2 }),
  '500 events, one by one': stream,
  '500 events in a burst': () => stream({ paced: false }),
  [PROMPT]: largePrompt,
  [EMBEDDINGS]: embeddings
}

/** V8 compiles for the first two thousand large prompts, on the core that the traffic needs. */
export const THROUGHPUT_LOADS = { ...LOADS, [PROMPT]: () => largePrompt({ warmUp: 2500, calls: 64 }) }
