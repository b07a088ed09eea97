// Responses and requests of other shapes than the typical stream.
import { readBodyFacts } from '../../dist/lib/api/body-facts.js'
import { microsEach } from '../support/measure.js'
import { chatOutput, fixtures, peers, prose, readingCase } from './usage.js'

/** The same response with each JSON value written by `write`. */
function rewritten(fixture, write) {
  const chunks = fixture.chunks.map((chunk) =>
    Buffer.from(chunk.toString().replace(/\{.*\}/, (json) => write(JSON.parse(json))))
  )
  return { ...fixture, chunks }
}

const reversed = (_key, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value
const stream = (texts, toolArguments) => fixtures.openaiChatStream({ texts, toolArguments })
const repeated = (...texts) => Array.from({ length: 500 }, (_, index) => texts[index % texts.length])
const rows = prose(5000).map((word, id) => ({ id, word, usage: { total_tokens: id } }))

const STREAMS = {
  'keys in reverse order': () => rewritten(stream(prose(500)), (event) => JSON.stringify(event, reversed)),
  'spaces after colons': () =>
    rewritten(stream(prose(500)), (event) => JSON.stringify(event, null, 1).replace(/\n */g, ' ')),
  'non-ASCII text': () => stream(repeated('潮', '汐は', ' прилив', '🌊')),
  'output about usage': () => stream(repeated('usage', '"usage":{', '"total_tokens":1}', ' usage')),
  'a long tool call': () => stream([], { rows }),
  'ten events': () => stream(prose(10))
}

const BODIES = {
  'small reply': () => fixtures.openaiChat({ texts: prose(30) }),
  'pretty-printed reply': () =>
    rewritten(fixtures.openaiChat({ texts: prose(1000) }), (body) => JSON.stringify(body, null, 2)),
  '2 MB of embeddings': () => fixtures.openaiEmbeddings({ texts: prose(100) })
}

const PROMPTS = {
  'small request': () => ['When is high tide?'],
  '1 MB prompt': () => [prose(200_000).join('')],
  'prompt of source code': () => [
    '  const tide = lookUp("Brest", today) + offset\n  return tide\n'.repeat(16_000)
  ],
  'prompt full of escapes': () => [JSON.stringify(rows).repeat(3)],
  '10,000 messages': () => Array(10_000).fill(prose(12).join(''))
}

function requestCase(name, contents) {
  return {
    name,
    unit: 'µs',
    against: peers.json.name,
    goal: { atMost: name === 'small request' ? 1 : 0.5 },
    async setup() {
      const messages = contents().map((content) => ({ role: 'user', content }))
      const body = Buffer.from(
        JSON.stringify({ model: 'gpt-4o-mini', messages, max_tokens: 100, stream: true })
      )
      const repeats = Math.ceil(30e6 / body.length)
      const side = (readCap) => () =>
        microsEach(repeats, () => {
          let tokens = 0
          for (let round = 0; round < repeats; round++) tokens += readCap()
          return tokens
        })
      return {
        tokens: repeats * 100,
        us: side(() => readBodyFacts(body).outputCap),
        peer: side(() => JSON.parse(body.toString()).max_tokens)
      }
    }
  }
}

const bodyOutput = (body) => chatOutput(body) ?? body.usage.prompt_tokens

export const cases = [
  ...Object.entries(STREAMS).map(([name, build]) =>
    readingCase({ name, build, peer: peers.sse, outputOf: chatOutput })
  ),
  ...Object.entries(BODIES).map(([name, build]) =>
    readingCase({
      name,
      build,
      peer: peers.json,
      outputOf: bodyOutput,
      chunkBytes: 65_536,
      goal: { atLeast: 2 }
    })
  ),
  ...Object.entries(PROMPTS).map(([name, contents]) => requestCase(name, contents))
]
