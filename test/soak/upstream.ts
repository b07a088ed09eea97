/** A model server that fails as each call's scene says, and keeps its own books. */
import { once } from 'node:events'
import http from 'node:http'
import { connect } from 'node:net'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import { FIXTURES, inPieces, openaiChatStreamWithoutUsage } from '../support/provider-fixtures.js'
import { codingHeader, decode, encode } from './codings.js'
import { CLOSING_EVENTS, STREAMED } from './scenes.js'

/** Longer than the gateway waits before it cancels a stream whose client has left. */
const PAST_THE_GRACE_MS = 350

/** How many events come before the first word. */
const OPENING_EVENTS = Object.fromEntries(
  STREAMED.map((api) => {
    const [one, other] = ['a', 'b'].map((text) => FIXTURES[api]({ texts: [text] }).chunks)
    return [api, one.findIndex((chunk, index) => !chunk.equals(other[index]))]
  })
)

/** Its public methods are the `upstream` of the scenes. Each enters in the books what it tells the gateway. */
class Reply {
  constructor(call, request, body, response, entry) {
    Object.assign(this, { call, response, entry })
    const content = {
      texts: Array(call.usage.output).fill(' sea'.padEnd(call.wordBytes, '~')),
      usage: call.usage
    }
    const isChatStream = call.api === 'openaiChatStream'
    const wasNotAsked = isChatStream && !body.stream_options?.include_usage
    this.fixture = (wasNotAsked ? openaiChatStreamWithoutUsage : FIXTURES[call.api])(content)
    this.coding = request.headers['accept-encoding'].includes(call.answerCoding)
      ? call.answerCoding
      : 'identity'
    this.headers = { ...this.fixture.headers, ...codingHeader(this.coding) }
    const hidesUsage = isChatStream && !call.asksForUsage
    this.bytes = Buffer.concat(this.fixture.chunks)
    this.bytesForClient = hidesUsage ? Buffer.concat(this.fixture.chunks.toSpliced(-2, 1)) : this.bytes
  }

  async answer(status = 200) {
    const { call, response } = this
    const wire = this.#billInFull()
    const length = call.pieces === 1 && !this.fixture.streamed ? { 'content-length': wire.length } : {}
    response.writeHead(status, { ...this.headers, ...length })
    const pieces = inPieces(wire, Math.ceil(wire.length / call.pieces))
    for (const piece of pieces.slice(0, -1)) await nextTurn(response.write(piece))
    response.end(pieces.at(-1))
  }

  async answerLate() {
    await sleep(20)
    await this.answer()
  }

  async answerOnceLeft() {
    await this.call.live?.ended
    await this.answerLate()
  }

  pauseInBody() {
    return this.#pauseAt(this.#billInFull(), 10)
  }

  pauseAfterText() {
    this.headers = this.fixture.headers
    this.#billInFull()
    const closing = Buffer.concat(this.fixture.chunks.slice(-CLOSING_EVENTS[this.call.api]))
    return this.#pauseAt(this.bytes, this.bytes.length - closing.length)
  }

  /** It goes on only when the gateway cancels it. */
  stallInText(onWritten) {
    const { api, wordsBeforeBreak } = this.call
    Object.assign(this.entry, {
      ending: 'stopped',
      usage: { ...this.fixture.usage, output: wordsBeforeBreak }
    })
    const events = this.fixture.chunks.slice(0, OPENING_EVENTS[api] + wordsBeforeBreak)
    this.#sendStart(Buffer.concat(events), onWritten)
  }

  cutInText() {
    this.stallInText(() => this.response.destroy())
  }

  cutInBody() {
    this.entry.ending = 'uncounted'
    this.#sendStart(this.bytes.subarray(0, 30), () => this.response.destroy())
  }

  omitUsage() {
    this.#sendJson(200, 'uncounted', { choices: [{ message: { content: 'The "usage": {} is a secret' } }] })
  }

  fail() {
    this.#sendJson(this.call.errorStatus, 'failed', { error: { message: 'No' } })
  }

  failWithUsage() {
    return this.answer(500)
  }

  reset() {
    this.hang()
    this.response.socket?.resetAndDestroy()
  }

  hang() {
    this.entry.ending = 'uncounted'
  }

  #billInFull() {
    Object.assign(this.entry, { ending: 'reported', usage: this.fixture.usage })
    const wire = encode(this.bytes, this.coding)
    this.entry.checksum = crc32(this.coding === 'identity' ? this.bytesForClient : wire)
    return wire
  }

  async #pauseAt(wire, at) {
    this.response.writeHead(200, this.headers).write(wire.subarray(0, at))
    await this.call.live?.ended
    await sleep(PAST_THE_GRACE_MS)
    this.response.end(wire.subarray(at))
  }

  #sendStart(bytes, onWritten) {
    this.response.writeHead(200, this.headers).write(encode(bytes, this.coding, { isOpen: true }), onWritten)
  }

  #sendJson(status, ending, body) {
    this.entry.ending = ending
    this.response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  }
}

/** `books` has an entry for each call that arrived: `{ arrivals, ending, usage, checksum }`. */
export async function startBookkeeper(t, calls) {
  const books = new Map()
  let openCalls = 0
  const server = http.createServer({ keepAliveTimeout: 0, requestTimeout: 0 }, (request, response) => {
    const chunks = []
    openCalls++
    response.on('close', () => openCalls--)
    request.on('data', (chunk) => chunks.push(chunk))
    request.on('end', () => {
      const body = JSON.parse(decode(Buffer.concat(chunks), request.headers['content-encoding']))
      const call = calls.get(body.model ?? request.url.match(/call-\d+/)[0])
      const entry = { arrivals: (books.get(call.id)?.arrivals ?? 0) + 1 }
      books.set(call.id, entry)
      new Reply(call, request, body, response, entry)[call.scene.upstream]()
      call.live?.onArrival?.()
    })
  })
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening')
  const { port } = server.address()
  // A port that is ours, so that no other program can take it, and on which nothing listens.
  const holder = connect({ port, host: '127.0.0.1', localAddress: '127.0.0.1' }).on('error', () => {})
  await once(holder, 'connect')
  t.teardown(() => server.close().closeAllConnections())
  return {
    url: `http://127.0.0.1:${port}`,
    refusingUrl: `http://127.0.0.1:${holder.localPort}`,
    books,
    openCalls: () => openCalls,
    closeIdleConnections: () => server.closeIdleConnections()
  }
}
