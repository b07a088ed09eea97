import { briefJoiner } from '../../joiner.js'
import { Byte } from '../../json/syntax.js'
import type { Tally } from '../tally.js'
import { NDJSON } from './delimited.js'
import { EventFraming } from './events.js'
import type { Framing } from './framing.js'

/** A message is its total length, its headers' length, a checksum, headers, a payload and a checksum. */
const PRELUDE_BYTES = 12
const CHECKSUM_BYTES = 4
/** A longer message holds media, not usage, and is stepped over. */
const MAX_MESSAGE_BYTES = 1024 * 1024
/** InvokeModel wraps each of the model's own events in base64. */
const WRAPPER = /\{(?:\s*"p" ?: ?"\w*",)?\s*"bytes" ?: ?"/y

const joinMessages = briefJoiner(128 * 1024)

/**
 * Turns the payloads of an AWS event stream into lines of JSON. Checksums are left to the client:
 * they guard against damage on the way, which the transport has already ruled out.
 */
export class AwsEventStreamFraming implements Framing {
  readonly streamed = true
  readonly #lines: EventFraming
  #held: Buffer[] = []
  #heldBytes = 0
  #neededBytes = PRELUDE_BYTES
  #skipBytes = 0

  constructor(tally: Tally) {
    this.#lines = new EventFraming(tally, NDJSON)
  }

  write(piece: Buffer): void {
    const skipped = Math.min(this.#skipBytes, piece.length)
    this.#skipBytes -= skipped
    const rest = piece.subarray(skipped)
    if (rest.length === 0) return
    this.#heldBytes += rest.length
    if (this.#heldBytes < this.#neededBytes) {
      this.#held.push(Buffer.from(rest))
      return
    }
    const bytes = joinMessages([...this.#held, rest], this.#heldBytes)
    const tail = Buffer.from(bytes.subarray(this.#unwrap(bytes)))
    this.#held = [tail]
    this.#heldBytes = tail.length
  }

  end(): void {
    this.#lines.end()
  }

  /** Packs the payloads of whole messages at the front of `bytes`. Returns where the next message starts. */
  #unwrap(bytes: Buffer): number {
    const text = bytes.toString('latin1')
    let packed = 0
    let at = 0
    this.#neededBytes = PRELUDE_BYTES
    while (at + PRELUDE_BYTES <= bytes.length) {
      const length = bytes.readUInt32BE(at)
      const start = at + PRELUDE_BYTES + bytes.readUInt32BE(at + 4)
      const end = at + length - CHECKSUM_BYTES
      const isWhole = at + length <= bytes.length
      if (start > end || (length > MAX_MESSAGE_BYTES && !isWhole)) {
        // Past a damaged length there is no way to find the next message.
        this.#skipBytes = start > end ? Infinity : at + length - bytes.length
        at = bytes.length
      } else if (isWhole) {
        if (length <= MAX_MESSAGE_BYTES) packed = pack(bytes, text, start, end, packed)
        at += length
      } else {
        this.#neededBytes = length
        break
      }
    }
    if (packed > 0) this.#lines.write(bytes.subarray(0, packed))
    return at
  }
}

/** Writes a payload at `to` as one line, and returns the line's end. `text` is what `bytes` held at first. */
function pack(bytes: Buffer, text: string, start: number, end: number, to: number): number {
  let lineEnd = to
  WRAPPER.lastIndex = start
  if (WRAPPER.test(text) && WRAPPER.lastIndex <= end) {
    const encoded = text.slice(WRAPPER.lastIndex, end)
    lineEnd += bytes.write(encoded.slice(0, encoded.indexOf('"')), to, 'base64')
  } else {
    bytes.copyWithin(to, start, end)
    lineEnd += end - start
  }
  bytes[lineEnd] = Byte.LF
  for (let at = bytes.indexOf(Byte.LF, to); at < lineEnd; at++)
    if (bytes[at] === Byte.LF) bytes[at] = Byte.Space
  return lineEnd + 1
}
