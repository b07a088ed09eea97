import { Readable } from 'node:stream'
import { tokenRateLimit } from '../../../schemas/filters.js'
import type { Rejection } from '../../core/call.js'
import { BodyBuffer } from '../../plugin/body-buffer.js'
import type { Step } from '../description.js'
import type { Exchange } from './exchange.js'

const TOO_LARGE = 'Request size limit exceeded'

/** The rest of the body stays unread, so the connection cannot carry another request. */
const CLOSE = { connection: 'close' }

/** Refuses a body past `maxBytes` before any of it reaches the upstream. */
export function sizeLimit(maxBytes: number, requiresLength: boolean): Step {
  return {
    admit(exchange) {
      const { headers, body } = exchange.request
      const length = headers['content-length']
      if (length !== undefined)
        return Number(length) > maxBytes ? exchange.refusal(413, TOO_LARGE, CLOSE) : undefined
      if (headers['transfer-encoding'] === undefined || !(body instanceof Readable)) return undefined
      if (requiresLength) return exchange.refusal(411, 'A valid Content-Length header is required', CLOSE)
      return measure(exchange, body, maxBytes)
    },
    explain: () => [`at most ${maxBytes} bytes`]
  }
}

async function measure(
  exchange: Exchange,
  body: Readable,
  maxBodyBytes: number
): Promise<Rejection | undefined> {
  const maxBufferedBytes = tokenRateLimit.properties.max_buffered_bytes.default
  const buffer = new BodyBuffer({ maxBodyBytes, maxBufferedBytes }, exchange.host.engine.clock)
  const { stop, chunks } = await buffer.collect(body, false, 0)
  if (stop === 'ended' && !exchange.hasLeft) {
    const release = (): void => {
      buffer.release()
      exchange.request.socket?.off('close', release)
    }
    exchange.request.body = Readable.from(giveAway(chunks), { objectMode: false }).once('end', release)
    exchange.reply.raw.once('close', release)
    // A pipelined reply has no socket until its turn, and gets no `close` if the client leaves before it.
    exchange.request.socket.once('close', release)
    return undefined
  }
  buffer.release()
  if (stop === 'too_large') return exchange.refusal(413, TOO_LARGE, CLOSE)
  if (stop === 'too_slow') return exchange.refusal(408, 'The request body did not arrive in time', CLOSE)
  if (stop === 'no_memory')
    return exchange.refusal(503, 'The gateway is holding too many request bodies', CLOSE)
  return exchange.refusal(400, 'Bad request', CLOSE)
}

/** Keeps no chunk that has been read. */
function* giveAway(chunks: Buffer[]): Generator<Buffer> {
  for (chunks.reverse(); chunks.length > 0;) yield chunks.pop()!
}
