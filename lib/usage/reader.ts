import { briefJoiner } from '../joiner.js'
import { Byte, skipPreamble } from '../json/syntax.js'
import { AwsEventStreamFraming } from './framing/aws-event-stream.js'
import { GOOGLE_ARRAY, NDJSON, opensGoogleArray, opensNdjson } from './framing/delimited.js'
import { EventFraming } from './framing/events.js'
import type { Framing } from './framing/framing.js'
import { JsonFraming } from './framing/json.js'
import { opensSse, SSE } from './framing/sse.js'
import { reportOf } from './normalize.js'
import { usageInHeaders } from './providers/bedrock-invoke.js'
import { Tally } from './tally.js'
import type { Reading, UsageReader } from './usage.js'

/** Chunks wait until there is this much, because one long search is far cheaper than many short ones. */
const BATCH_BYTES = 16 * 1024
const MAX_BATCH_CHUNKS = 256
/** A larger chunk is read in slices, which bounds the text that is made of it. */
const SLICE_BYTES = 64 * 1024
const STREAM_TYPE = /event-?stream|ndjson|jsonl|stream\+json/i

/** All readers share it: a batch is put together and read within one call. */
const joinBatch = briefJoiner(2 * BATCH_BYTES)

/** Audio, an error page or anything else that has no usage in it. */
const OPAQUE: Framing = { streamed: false, write() {}, end() {} }

/** The first bytes decide, because content types are often wrong. Undefined if they do not tell yet. */
function framingOf(bytes: Buffer, tally: Tally, isLabelledStream: () => boolean): Framing | undefined {
  // An event stream opens with a message length, whose high byte is 0 or 1.
  if (bytes[0]! <= 1) return new AwsEventStreamFraming(tally)
  const start = skipPreamble(bytes)
  switch (bytes[start]) {
    case undefined:
      return undefined
    case Byte.OpenBracket:
      return opensGoogleArray(bytes)
        ? new EventFraming(tally, GOOGLE_ARRAY)
        : new JsonFraming(tally, { isArray: true })
    case Byte.OpenBrace:
      return opensNdjson(bytes, start)
        ? new EventFraming(tally, NDJSON)
        : new JsonFraming(tally, { isArray: false })
    default:
      return opensSse(bytes, start) || isLabelledStream() ? new EventFraming(tally, SSE) : OPAQUE
  }
}

class ResponseReader implements UsageReader {
  readonly #header: (name: string) => unknown
  readonly #tally = new Tally()
  #framing: Framing | undefined
  #batch: Buffer[] = []
  #batchBytes = 0

  constructor(header: (name: string) => unknown) {
    this.#header = header
  }

  get streamed(): boolean {
    if (!this.#framing?.streamed) this.#flush()
    return this.#framing?.streamed === true || this.#isLabelledStream()
  }

  write(chunk: Buffer): void {
    if (chunk.length >= BATCH_BYTES) {
      this.#flush()
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) this.#take(chunk.subarray(at, at + SLICE_BYTES))
      return
    }
    this.#batchBytes += chunk.length
    if (this.#batch.push(chunk) >= MAX_BATCH_CHUNKS || this.#batchBytes >= BATCH_BYTES) this.#flush()
  }

  hasFinished(): boolean {
    this.#flush()
    return this.streamed && this.#tally.hasFinished()
  }

  hasHostedTool(): boolean {
    this.#flush()
    return this.#tally.hasHostedTool
  }

  read(): Reading {
    this.#flush()
    this.#framing?.end()
    const reading = this.#tally.read({ streamed: this.#framing?.streamed === true })
    if (reading.final) return reading
    const fields = usageInHeaders(this.#header)
    const usage = fields && reportOf(fields)?.usage
    return usage ? { ...reading, usage, final: true } : reading
  }

  #isLabelledStream(): boolean {
    return STREAM_TYPE.test(String(this.#header('content-type')))
  }

  #flush(): void {
    const batch = this.#batch
    if (batch.length === 0) return
    const bytes = batch.length === 1 ? batch[0]! : joinBatch(batch, this.#batchBytes)
    this.#batch = []
    this.#batchBytes = 0
    this.#take(bytes)
  }

  #take(bytes: Buffer): void {
    if (bytes.length === 0) return
    this.#framing ??= framingOf(bytes, this.#tally, () => this.#isLabelledStream())
    this.#framing?.write(bytes)
  }
}

/** Reads the usage of one response. `header` looks up a response header by its lower-case name. */
export function createUsageReader(header: (name: string) => unknown): UsageReader {
  return new ResponseReader(header)
}
