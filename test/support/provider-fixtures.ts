import { crc32 } from 'node:zlib'
import type { Usage } from '../../lib/usage/usage.js'

/** A response as a provider would send it. */
export interface Fixture {
  /** A request path that gets such a response. */
  path: string
  headers: Record<string, string>
  /** One event in each, or the whole of a body that is not streamed. */
  chunks: Buffer[]
  streamed: boolean
  /** The counts that the response reports. */
  usage: Usage
}

export interface Answer {
  /** The generated text, one piece for each event. */
  texts?: string[]
  /** Arguments of a tool call that follows the text. */
  toolArguments?: object
  /** Counts that the API does not itemise are folded into `input` and `output`. */
  usage?: Partial<Usage>
}

export function counts(usage: Partial<Usage> = {}): Usage {
  return { input: 0, cached_input: 0, cache_write: 0, output: 0, reasoning: 0, ...usage }
}

export function sseEvent(data: unknown, name?: string): string {
  return `${name ? `event: ${name}\n` : ''}data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`
}

/** One message of an AWS event stream, with valid checksums. */
export function awsMessage(eventType: string, payload: object): Buffer {
  const headers = Buffer.concat(
    Object.entries({
      ':event-type': eventType,
      ':content-type': 'application/json',
      ':message-type': 'event'
    }).map(([name, value]) =>
      Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)])
    )
  )
  const message = Buffer.concat([
    Buffer.alloc(12),
    headers,
    Buffer.from(JSON.stringify(payload)),
    Buffer.alloc(4)
  ])
  message.writeUInt32BE(message.length, 0)
  message.writeUInt32BE(headers.length, 4)
  message.writeUInt32BE(crc32(message.subarray(0, 8)), 8)
  message.writeUInt32BE(crc32(message.subarray(0, -4)), message.length - 4)
  return message
}

/** `bytes` in pieces of the given sizes, which repeat. */
export function inPieces(bytes: Buffer, ...sizes: number[]): Buffer[] {
  const pieces: Buffer[] = []
  for (let at = 0; at < bytes.length; at += pieces.at(-1)!.length) {
    pieces.push(bytes.subarray(at, at + sizes[pieces.length % sizes.length]!))
  }
  return pieces
}

const JSON_TYPE = 'application/json'
const SSE_TYPE = 'text/event-stream'
const AWS_TYPE = 'application/vnd.amazon.eventstream'

interface Parts {
  texts: string[]
  text: string
  /** The tool call's arguments, or nothing. */
  calls: object[]
  usage: Usage
}

type Body = (string | Buffer)[] | object

function builder(
  path: string,
  contentType: string,
  itemised: (keyof Usage)[],
  build: (parts: Parts) => Body
): (answer?: Answer) => Fixture {
  return ({ texts = ['Tides', ' follow', ' the', ' moon', '.'], toolArguments, usage: given } = {}) => {
    const usage = counts(given ?? { input: 21, output: 5 })
    for (const [detail, whole] of [
      ['cached_input', 'input'],
      ['cache_write', 'input'],
      ['reasoning', 'output']
    ] as const) {
      if (itemised.includes(detail)) continue
      usage[whole] += usage[detail]
      usage[detail] = 0
    }
    const body = build({ texts, text: texts.join(''), calls: toolArguments ? [toolArguments] : [], usage })
    const streamed = Array.isArray(body)
    const chunks = (streamed ? body : [JSON.stringify(body)]).map((chunk) => Buffer.from(chunk))
    return { path, headers: { 'content-type': contentType }, chunks, streamed, usage }
  }
}

const ALL: (keyof Usage)[] = ['cached_input', 'cache_write', 'reasoning']
const promptOf = (usage: Usage): number => usage.input + usage.cached_input + usage.cache_write
const completionOf = (usage: Usage): number => usage.output + usage.reasoning
const padding = (index: number): string => 'q7Zk2LmP0xWv9RtB'.slice(0, (index * 7) % 16)
const named = <Event extends { type: string }>(event: Event): string => sseEvent(event, event.type)

function openaiUsage(usage: Usage, prompt: string, completion: string): object {
  return {
    [prompt]: promptOf(usage),
    [completion]: completionOf(usage),
    total_tokens: promptOf(usage) + completionOf(usage),
    [`${prompt}_details`]: { cached_tokens: usage.cached_input, cache_write_tokens: usage.cache_write },
    [`${completion}_details`]: { reasoning_tokens: usage.reasoning }
  }
}

const chatUsage = (usage: Usage): object => openaiUsage(usage, 'prompt_tokens', 'completion_tokens')
const chatHead = {
  id: 'chatcmpl-7hG2kQ9xLm4RvT8nWc3ZpY6sDb1Ef',
  created: 1790000000,
  model: 'gpt-4o-mini-2024-07-18',
  service_tier: 'default',
  system_fingerprint: 'fp_3c9a71d2e4'
}
const chatCalls = (calls: object[]): object[] =>
  calls.map((call, index) => ({
    index,
    id: 'call_1',
    type: 'function',
    function: { name: 'lookup', arguments: JSON.stringify(call) }
  }))

function chatEvents({ texts, calls, usage }: Parts, { hasUsage }: { hasUsage: boolean }): string[] {
  const head = { ...chatHead, object: 'chat.completion.chunk' }
  const chunk = (delta: object, index: number, reason: string | null = null): string =>
    sseEvent({
      ...head,
      choices: [{ index: 0, delta, logprobs: null, finish_reason: reason }],
      usage: hasUsage ? null : undefined,
      obfuscation: padding(index)
    })
  return [
    chunk({ role: 'assistant', content: '' }, 0),
    ...texts.map((content, index) => chunk({ content }, index)),
    ...chatCalls(calls).map((call) => chunk({ tool_calls: [call] }, 1)),
    chunk({}, 2, calls.length > 0 ? 'tool_calls' : 'stop'),
    ...(hasUsage ? [sseEvent({ ...head, choices: [], usage: chatUsage(usage) })] : []),
    sseEvent('[DONE]')
  ]
}

export const openaiChat = builder('/v1/chat/completions', JSON_TYPE, ALL, ({ text, calls, usage }) => ({
  ...chatHead,
  object: 'chat.completion',
  choices: [
    {
      index: 0,
      message: {
        role: 'assistant',
        content: text,
        tool_calls: calls.length > 0 ? chatCalls(calls) : undefined
      },
      logprobs: null,
      finish_reason: 'stop'
    }
  ],
  usage: chatUsage(usage)
}))

export const openaiChatStream = builder('/v1/chat/completions', SSE_TYPE, ALL, (parts) =>
  chatEvents(parts, { hasUsage: true })
)

/** What comes when the request has no `include_usage`. Its `usage` is what was generated, not reported. */
export const openaiChatStreamWithoutUsage = builder('/v1/chat/completions', SSE_TYPE, ALL, (parts) =>
  chatEvents(parts, { hasUsage: false })
)

/** One vector of 1,536 numbers, about 20 KB, for each text. */
export const openaiEmbeddings = builder('/v1/embeddings', JSON_TYPE, [], ({ texts, usage }) => {
  usage.output = 0
  const embedding = Array.from({ length: 1536 }, (_, index) => Number((Math.sin(index) / 20).toFixed(10)))
  return {
    object: 'list',
    data: texts.map((_, index) => ({ object: 'embedding', index, embedding })),
    model: 'text-embedding-3-small',
    usage: { prompt_tokens: usage.input, total_tokens: usage.input }
  }
})

const ITEM_ID = 'msg_04c1f7a9be52d6380068d1e4a7b3c58190f2e6d4a1b7c3958e'

function response({ text, calls, usage }: Parts): object {
  return {
    id: 'resp_1',
    object: 'response',
    status: 'completed',
    model: 'gpt-5',
    output: [
      {
        id: ITEM_ID,
        type: 'message',
        role: 'assistant',
        content: [{ type: 'output_text', annotations: [], text }]
      },
      ...calls.map((call) => ({ type: 'function_call', name: 'lookup', arguments: JSON.stringify(call) }))
    ],
    usage: openaiUsage(usage, 'input_tokens', 'output_tokens'),
    metadata: calls[0] ?? {}
  }
}

export const openaiResponses = builder('/v1/responses', JSON_TYPE, ALL, response)

export const openaiResponsesStream = builder('/v1/responses', SSE_TYPE, ALL, (parts) => {
  const item = { item_id: ITEM_ID, output_index: 0, content_index: 0 }
  return [
    {
      type: 'response.created',
      response: { ...response(parts), status: 'in_progress', output: [], usage: null }
    },
    ...parts.texts.map((delta, index) => ({
      type: 'response.output_text.delta',
      ...item,
      delta,
      logprobs: [],
      obfuscation: padding(index)
    })),
    { type: 'response.output_text.done', ...item, text: parts.text },
    ...parts.calls.flatMap((call) => [
      { type: 'response.function_call_arguments.delta', ...item, delta: JSON.stringify(call) },
      { type: 'response.function_call_arguments.done', ...item, arguments: JSON.stringify(call) }
    ]),
    { type: 'response.completed', response: response(parts) }
  ].map(({ type, ...event }, index) => named({ type, sequence_number: index, ...event }))
})

function anthropicUsage(usage: Usage): object {
  return {
    input_tokens: usage.input,
    cache_creation_input_tokens: usage.cache_write,
    cache_read_input_tokens: usage.cached_input,
    output_tokens: completionOf(usage),
    output_tokens_details: { thinking_tokens: usage.reasoning }
  }
}

const anthropicHead = { id: 'msg_1', type: 'message', role: 'assistant', model: 'claude-sonnet-4-5' }
const toolUse = (input: object): object => ({ type: 'tool_use', id: 'toolu_1', name: 'lookup', input })

function anthropicMessage({ text, calls, usage }: Parts): object {
  return {
    ...anthropicHead,
    content: [{ type: 'text', text }, ...calls.map(toolUse)],
    stop_reason: 'end_turn',
    usage: anthropicUsage(usage)
  }
}

function anthropicEvents({ texts, calls, usage }: Parts): { type: string }[] {
  const block = (index: number, start: object, deltas: object[]): { type: string }[] => [
    { type: 'content_block_start', index, content_block: start },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index }
  ]
  const opening = anthropicUsage({ ...usage, output: 1, reasoning: 0 })
  return [
    { type: 'message_start', message: { ...anthropicHead, content: [], stop_reason: null, usage: opening } },
    ...block(
      0,
      { type: 'text', text: '' },
      texts.map((text) => ({ type: 'text_delta', text }))
    ),
    ...calls.flatMap((call) =>
      block(1, toolUse({}), [{ type: 'input_json_delta', partial_json: JSON.stringify(call) }])
    ),
    {
      type: 'message_delta',
      delta: { stop_reason: 'end_turn', stop_sequence: null },
      usage: {
        output_tokens: completionOf(usage),
        output_tokens_details: { thinking_tokens: usage.reasoning }
      }
    },
    { type: 'message_stop' }
  ]
}

export const anthropic = builder('/v1/messages', JSON_TYPE, ALL, anthropicMessage)
export const anthropicStream = builder('/v1/messages', SSE_TYPE, ALL, (parts) =>
  anthropicEvents(parts).map(named)
)

const GEMINI_MODEL = '/v1beta/models/gemini-2.5-flash'
const GEMINI_COUNTS: (keyof Usage)[] = ['cached_input', 'reasoning']

function geminiChunk(parts: object[], usage: Usage, finishReason?: string): object {
  return {
    candidates: [{ content: { parts, role: 'model' }, finishReason, index: 0 }],
    usageMetadata: {
      promptTokenCount: promptOf(usage),
      candidatesTokenCount: usage.output,
      totalTokenCount: promptOf(usage) + completionOf(usage),
      cachedContentTokenCount: usage.cached_input || undefined,
      promptTokensDetails: [{ modality: 'TEXT', tokenCount: promptOf(usage) }],
      thoughtsTokenCount: usage.reasoning || undefined
    },
    modelVersion: 'gemini-2.5-flash',
    responseId: 'k3TbaOe1Hq7Xz9IPm4Wc8Ag'
  }
}

const functionCall = (args: object): object => ({ functionCall: { name: 'lookup', args } })

function geminiChunks({ texts, calls, usage }: Parts): object[] {
  return [
    ...texts.map((text, index) =>
      geminiChunk([{ text }], { ...usage, output: Math.floor((usage.output * (index + 1)) / texts.length) })
    ),
    geminiChunk([{ text: '' }, ...calls.map(functionCall)], usage, 'STOP')
  ]
}

export const gemini = builder(
  `${GEMINI_MODEL}:generateContent`,
  JSON_TYPE,
  GEMINI_COUNTS,
  ({ text, calls, usage }) => geminiChunk([{ text }, ...calls.map(functionCall)], usage, 'STOP')
)

export const geminiStream = builder(
  `${GEMINI_MODEL}:streamGenerateContent?alt=sse`,
  SSE_TYPE,
  GEMINI_COUNTS,
  (parts) => geminiChunks(parts).map((chunk) => sseEvent(chunk).replaceAll('\n', '\r\n'))
)

export const geminiArrayStream = builder(
  `${GEMINI_MODEL}:streamGenerateContent`,
  JSON_TYPE,
  GEMINI_COUNTS,
  (parts) => [
    ...geminiChunks(parts).map(
      (chunk, index) => `${index === 0 ? '[' : ',\r\n'}${JSON.stringify(chunk, null, 2)}\n`
    ),
    ']'
  ]
)

const BEDROCK_MODEL = '/model/anthropic.claude-sonnet-4-5-v1%3A0'
const BEDROCK_COUNTS: (keyof Usage)[] = ['cached_input', 'cache_write']

function converseUsage(usage: Usage): object {
  return {
    inputTokens: usage.input,
    cacheReadInputTokens: usage.cached_input,
    cacheWriteInputTokens: usage.cache_write,
    outputTokens: usage.output,
    totalTokens: promptOf(usage) + usage.output
  }
}

export const bedrockConverse = builder(
  `${BEDROCK_MODEL}/converse`,
  JSON_TYPE,
  BEDROCK_COUNTS,
  ({ text, calls, usage }) => ({
    output: {
      message: {
        role: 'assistant',
        content: [{ text }, ...calls.map((input) => ({ toolUse: { name: 'lookup', input } }))]
      }
    },
    stopReason: 'end_turn',
    usage: converseUsage(usage)
  })
)

export const bedrockConverseStream = builder(
  `${BEDROCK_MODEL}/converse-stream`,
  AWS_TYPE,
  BEDROCK_COUNTS,
  ({ texts, calls, usage }) => [
    awsMessage('messageStart', { role: 'assistant' }),
    ...[
      ...texts.map((text) => ({ text })),
      ...calls.map((call) => ({ toolUse: { input: JSON.stringify(call) } }))
    ].map((delta, index) =>
      awsMessage('contentBlockDelta', { contentBlockIndex: 0, delta, p: padding(index) })
    ),
    awsMessage('messageStop', { stopReason: 'end_turn' }),
    awsMessage('metadata', { metrics: { latencyMs: 410 }, usage: converseUsage(usage) })
  ]
)

/** A model whose body has no counts, so that only the headers report usage. */
export function bedrockInvoke(answer?: Answer): Fixture {
  const fixture = builder('/model/cohere.command-text-v14/invoke', JSON_TYPE, BEDROCK_COUNTS, ({ text }) => ({
    generations: [{ text, finish_reason: 'COMPLETE' }]
  }))(answer)
  const { input, cached_input, cache_write, output } = fixture.usage
  const reported = { input, output, 'cache-read-input': cached_input, 'cache-write-input': cache_write }
  for (const [name, count] of Object.entries(reported))
    fixture.headers[`x-amzn-bedrock-${name}-token-count`] = String(count)
  return fixture
}

export const bedrockInvokeStream = builder(
  `${BEDROCK_MODEL}/invoke-with-response-stream`,
  AWS_TYPE,
  BEDROCK_COUNTS,
  (parts) => {
    const metrics = {
      inputTokenCount: parts.usage.input,
      outputTokenCount: parts.usage.output,
      cacheReadInputTokenCount: parts.usage.cached_input,
      cacheWriteInputTokenCount: parts.usage.cache_write
    }
    return anthropicEvents(parts).map((event, index) => {
      const inner =
        event.type === 'message_stop' ? { ...event, 'amazon-bedrock-invocationMetrics': metrics } : event
      return awsMessage('chunk', {
        bytes: Buffer.from(JSON.stringify(inner)).toString('base64'),
        p: padding(index)
      })
    })
  }
)

function cohereUsage(usage: Usage): object {
  return {
    billed_units: { input_tokens: usage.input, output_tokens: usage.output },
    tokens: { input_tokens: usage.input + 200, output_tokens: usage.output + 2 }
  }
}

export const cohere = builder('/v2/chat', JSON_TYPE, [], ({ text, calls, usage }) => ({
  message: { role: 'assistant', content: [{ type: 'text', text }], tool_calls: chatCalls(calls) },
  finish_reason: 'COMPLETE',
  usage: cohereUsage(usage)
}))

export const cohereStream = builder('/v2/chat', SSE_TYPE, [], ({ texts, calls, usage }) =>
  [
    { type: 'message-start', delta: { message: { role: 'assistant' } } },
    ...texts.map((text) => ({ type: 'content-delta', index: 0, delta: { message: { content: { text } } } })),
    ...chatCalls(calls).map((call) => ({
      type: 'tool-call-start',
      delta: { message: { tool_calls: call } }
    })),
    { type: 'content-end', index: 0 },
    { type: 'message-end', delta: { finish_reason: 'COMPLETE', usage: cohereUsage(usage) } }
  ].map(named)
)

const lines = (events: object[]): string[] => events.map((event) => `${JSON.stringify(event)}\n`)

export const cohereV1Stream = builder('/v1/chat', 'application/stream+json', [], ({ texts, text, usage }) =>
  lines([
    ...texts.map((piece) => ({ is_finished: false, event_type: 'text-generation', text: piece })),
    { is_finished: true, event_type: 'stream-end', response: { text, meta: cohereUsage(usage) } }
  ])
)

function ollamaChunk(content: string, calls: object[], usage?: Usage): object {
  const toolCalls = calls.map((call) => ({ function: { name: 'lookup', arguments: call } }))
  return {
    model: 'llama3.2',
    created_at: '2026-10-05T08:12:44.518203Z',
    message: { role: 'assistant', content, tool_calls: calls.length > 0 ? toolCalls : undefined },
    done: usage !== undefined,
    prompt_eval_count: usage?.input,
    eval_count: usage?.output
  }
}

export const ollama = builder('/api/chat', JSON_TYPE, [], ({ text, calls, usage }) =>
  ollamaChunk(text, calls, usage)
)

export const ollamaStream = builder('/api/chat', 'application/x-ndjson', [], ({ texts, calls, usage }) =>
  lines([...texts.map((text) => ollamaChunk(text, [])), ollamaChunk('', calls), ollamaChunk('', [], usage)])
)

/** Every builder whose response reports usage for generated text. */
export const FIXTURES = {
  openaiChat,
  openaiChatStream,
  openaiResponses,
  openaiResponsesStream,
  anthropic,
  anthropicStream,
  gemini,
  geminiStream,
  geminiArrayStream,
  bedrockConverse,
  bedrockConverseStream,
  bedrockInvoke,
  bedrockInvokeStream,
  cohere,
  cohereStream,
  cohereV1Stream,
  ollama,
  ollamaStream
}
