import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import {
  awsMessage,
  bedrockConverseStream,
  counts,
  FIXTURES,
  inPieces,
  openaiChatStream,
  sseEvent
} from '../support/provider-fixtures.js'
import { read, readEagerly, readerOf, words } from './read.js'

const usage = { prompt_tokens: 20, completion_tokens: 10, total_tokens: 30 }
const thirty = counts({ input: 20, output: 10 })

t.test('a response cut in two at any byte gives the same count', async (t) => {
  for (const [name, build] of Object.entries(FIXTURES)) {
    const fixture = build({ texts: ['é\\', '"b"'] })
    const bytes = Buffer.concat(fixture.chunks)
    const readings = new Set()
    for (let at = 0; at <= bytes.length; at++) {
      const { usage, final } = readEagerly([bytes.subarray(0, at), bytes.subarray(at)], fixture.headers)
      readings.add(JSON.stringify([usage, final]))
    }
    t.same([...readings], [JSON.stringify([fixture.usage, true])], name)
  }
})

const decoy = JSON.stringify({ usage: { ...usage, total_tokens: 999 } })
const SPELLINGS = {
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  CR: (text) => text.replaceAll('\n', '\r'),
  'no space after the field name': (text) => text.replaceAll('data: ', 'data:'),
  'a byte order mark': (text) => `\uFEFF${text}`,
  comments: (text) => text.replaceAll('data: ', `: it's "open {\n: ${decoy}\nid: ${decoy}\ndata: `),
  'data on many lines': (text) =>
    text.replace(/^data: (\{.*)$/gm, (_, json) =>
      JSON.stringify(JSON.parse(json), null, 1).replace(/^/gm, 'data: ')
    ),
  'spaces after colons and commas': (text) => text.replaceAll('":', '": ').replaceAll(',"', ', "'),
  'wide spaces around colons': (text) => text.replaceAll('":', '"  :\t '),
  'no empty lines': (text) => text.replaceAll('\n\n', '\n'),
  'no closing line or line end': (text) => text.replace('\n\ndata: [DONE]\n\n', '')
}

for (const [name, respell] of Object.entries(SPELLINGS)) {
  t.test(`a stream with ${name} gives the same count`, async (t) => {
    const stream = (usage) => Buffer.from(respell(Buffer.concat(usage).toString()))
    const { chunks } = openaiChatStream({ texts: words(200), usage: thirty })
    for (const size of [1, 7, 1000, 1e6]) {
      t.match(readEagerly(inPieces(stream(chunks), size)), { usage: thirty, final: true })
      t.equal(read(inPieces(stream(chunks.slice(0, -2)), size)).generatedTokens, 200)
    }
  })
}

t.test('a byte order mark does not hide usage in the first event or in a JSON body', async (t) => {
  for (const body of [sseEvent({ usage }), JSON.stringify({ usage }, null, 2)]) {
    for (const size of [1, 2, 1000])
      t.same(readEagerly(inPieces(Buffer.from(`\uFEFF${body}`), size)).usage, thirty)
  }
})

t.test('usage is found after a large event, and last in a large event or body', async (t) => {
  const text = 'long "text" '.repeat(16_000)
  const responseUsage = { input_tokens: 20, output_tokens: 10, total_tokens: 30 }
  for (const body of [
    sseEvent({ response: { output: [{ text }], usage: responseUsage }, type: 'response.completed' }),
    sseEvent({ choices: [{ delta: { content: text } }] }) + sseEvent({ choices: [], usage }),
    sseEvent({ choices: [], usage }) + sseEvent({ type: 'ping' }).repeat(5000),
    JSON.stringify({ choices: [{ message: { content: text.repeat(10) } }], usage })
  ]) {
    t.same(read(inPieces(Buffer.from(body), 1024)).usage, thirty)
    t.same(read([body]).usage, thirty)
  }
})

t.test('usage at any other place than the provider’s own does not count', async (t) => {
  for (const body of [
    { metadata: { usage } },
    { choices: [{ usage }] },
    { message: [{ usage }] },
    { message: { content: [{ input: { usage } }] } },
    { response: { metadata: { usage, response: { usage } } } },
    { content: JSON.stringify({ usage }) },
    { choices: [], other: { usage } },
    { 'x"usage': usage },
    { list: ['usage', usage] }
  ]) {
    t.equal(read([JSON.stringify(body)]).usage, undefined)
    t.equal(read([sseEvent(body).repeat(3)]).usage, undefined)
  }
})

t.test('a count that the cut has shortened is not taken', async (t) => {
  t.equal(read(['{"usage":{"prompt_tokens":12']).usage, undefined)
  t.equal(read(['{"done":true,"eval_count":12']).usage, undefined)
  t.same(read([`{"usage":${JSON.stringify(usage)}`]).usage, thirty)
})

t.test('a broken event does not hide the usage after it', async (t) => {
  const { chunks } = openaiChatStream({ usage: thirty })
  for (const broken of ['{"content":"open', '{"args":{"a":[', '{"tools":[', '}}}"', '{"usage":{']) {
    const stream = [...chunks.slice(0, 3), sseEvent(broken), ...chunks.slice(-2)]
    t.same(read(stream).usage, thirty, broken)
    t.same(readEagerly(stream).usage, thirty, broken)
  }
})

t.test('an AWS event stream is read past a huge message, and up to a damaged length', async (t) => {
  const { chunks } = bedrockConverseStream({ usage: thirty })
  const image = awsMessage('contentBlockDelta', { delta: { image: 'A'.repeat(3e6) } })
  t.same(read(inPieces(Buffer.concat([image, ...chunks]), 5000)).usage, thirty)
  t.same(read([...chunks, Buffer.alloc(100, 0xff)]).usage, thirty)
  t.equal(read([Buffer.alloc(16), ...chunks]).usage, undefined)
})

t.test('memory does not grow with a stream, an event or a body', async (t) => {
  setFlagsFromString('--expose-gc')
  const collect = runInNewContext('gc')
  const used = () => {
    collect()
    collect()
    return process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers
  }
  const ending = `"usage":${JSON.stringify(usage)}}`
  for (const [head, unit, tail] of [
    ['', sseEvent({ choices: [{ delta: { content: 'word' } }] }), `data: {${ending}\n\n`],
    ['data: {"text":"', 'word ', `",${ending}\n\n`],
    [': ', 'comment ', `\ndata: {${ending}\n\n`],
    ['{"data":[', '0.123,', `0],${ending}`],
    ['{"meta":{"junk":"', 'word ', `"},${ending}`]
  ]) {
    const block = unit.repeat(60_000 / unit.length)
    const reader = readerOf([head])
    const before = used()
    for (let index = 0; index < 800; index++) reader.write(Buffer.from(block))
    t.ok(used() - before < 4e6, `48 MB after ${head}`)
    reader.write(Buffer.from(tail))
    t.same(reader.read().usage, thirty)
  }
})

t.test('a body in no known format has no usage and is not a stream', async (t) => {
  for (const head of ['<html>', 'ID3\x04', '\xff\xfb']) {
    const reader = readerOf([Buffer.from(`${head}\n${sseEvent({ usage })}`, 'latin1')])
    t.same([reader.streamed, reader.read().usage], [false, undefined])
  }
  t.same(read([`hello\n${sseEvent({ usage })}`], { 'content-type': 'text/event-stream' }).usage, thirty)
})
