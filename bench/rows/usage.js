// Reading usage from a stream, for each provider, against parsing every event.
import { createParser } from 'eventsource-parser'
import { tsImport } from 'tsx/esm/api'
import { createUsageReader } from '../../dist/lib/usage/reader.js'
import { throughput } from '../support/measure.js'

export const fixtures = await tsImport('../../test/support/provider-fixtures.ts', import.meta.url)

const WORDS = 'The tide rises twice a day because water bulges toward the moon and away from it'.split(' ')
export const prose = (length) => Array.from({ length }, (_, index) => ` ${WORDS[index % WORDS.length]}`)

const ROUND_BYTES = 50e6

/** The ways a peer splits a body into parsed events. */
export const peers = {
  sse: {
    name: 'eventsource-parser + JSON.parse',
    parse(chunks, onEvent) {
      const decoder = new TextDecoder()
      const parser = createParser({ onEvent: ({ data }) => data !== '[DONE]' && onEvent(JSON.parse(data)) })
      for (const chunk of chunks) parser.feed(decoder.decode(chunk, { stream: true }))
    }
  },
  lines: {
    name: 'split + JSON.parse',
    parse(chunks, onEvent) {
      const decoder = new TextDecoder()
      let rest = ''
      for (const chunk of chunks) {
        const lines = (rest + decoder.decode(chunk, { stream: true })).split('\n')
        rest = lines.pop()
        for (const line of lines) onEvent(JSON.parse(line))
      }
    }
  },
  json: {
    name: 'JSON.parse',
    parse(chunks, onEvent) {
      const body = JSON.parse((chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)).toString())
      onEvent(Array.isArray(body) ? body.at(-1) : body)
    }
  },
  aws: {
    name: 'frames without checksums + JSON.parse',
    parse(chunks, onEvent) {
      let rest
      for (const chunk of chunks) {
        const bytes = rest ? Buffer.concat([rest, chunk]) : chunk
        let at = 0
        while (at + 12 <= bytes.length && at + bytes.readUInt32BE(at) <= bytes.length) {
          const end = at + bytes.readUInt32BE(at)
          const event = JSON.parse(bytes.toString('utf8', at + 12 + bytes.readUInt32BE(at + 4), end - 4))
          onEvent(event.bytes ? JSON.parse(Buffer.from(event.bytes, 'base64').toString()) : event)
          at = end
        }
        rest = at < bytes.length ? bytes.subarray(at) : undefined
      }
    }
  }
}

/** Both sides read the output count of the response that `build` makes, cut into `chunkBytes` if given. */
export function readingCase({ name, build, peer, outputOf, chunkBytes, goal }) {
  return {
    name,
    unit: 'MB/s',
    against: peer.name,
    goal,
    rounds: 3,
    async setup() {
      const { chunks: events, headers, usage } = build()
      const body = Buffer.concat(events)
      const chunks = chunkBytes ? fixtures.inPieces(body, chunkBytes) : events
      const repeats = Math.ceil(ROUND_BYTES / body.length)
      const side = (readOutput) => () =>
        throughput((repeats * body.length) / 1e6, () => {
          let tokens = 0
          for (let round = 0; round < repeats; round++) tokens += readOutput()
          return tokens
        })
      // A gateway at work always has a response open. With no reader left alive, the collection that is
      // forced before each round would discard the readers' compiled code.
      let reader
      return {
        tokens: repeats * (usage.output || usage.input),
        us: side(() => {
          reader = createUsageReader((header) => headers[header])
          for (const chunk of chunks) reader.write(chunk)
          const counts = reader.read().usage
          return counts.output || counts.input
        }),
        peer: side(() => {
          let output
          peer.parse(chunks, (event) => (output = outputOf(event) ?? output))
          return output
        })
      }
    }
  }
}

export const chatOutput = (event) => event.usage?.completion_tokens
const geminiOutput = (event) => event.usageMetadata.candidatesTokenCount

const PROVIDERS = [
  ['OpenAI chat', fixtures.openaiChatStream, peers.sse, chatOutput],
  [
    'OpenAI Responses',
    fixtures.openaiResponsesStream,
    peers.sse,
    (event) => event.response?.usage?.output_tokens
  ],
  ['Anthropic', fixtures.anthropicStream, peers.sse, (event) => event.usage?.output_tokens],
  ['Gemini', fixtures.geminiStream, peers.sse, geminiOutput],
  ['Gemini array', fixtures.geminiArrayStream, peers.json, geminiOutput],
  ['Cohere', fixtures.cohereStream, peers.sse, (event) => event.delta?.usage?.billed_units.output_tokens],
  ['Ollama', fixtures.ollamaStream, peers.lines, (event) => event.eval_count],
  ['Bedrock Converse', fixtures.bedrockConverseStream, peers.aws, (event) => event.usage?.outputTokens],
  ['Bedrock InvokeModel', fixtures.bedrockInvokeStream, peers.aws, (event) => event.usage?.output_tokens]
]

export const cases = PROVIDERS.flatMap(([provider, builder, peer, outputOf]) =>
  [
    ['one event per chunk', undefined],
    ['16 KiB chunks', 16 * 1024]
  ].map(([chunking, chunkBytes]) =>
    readingCase({
      name: `${provider}, ${chunking}`,
      build: () => builder({ texts: prose(500), usage: { input: 120, output: 500 } }),
      peer,
      outputOf,
      chunkBytes,
      goal: { atLeast: 5 }
    })
  )
)
