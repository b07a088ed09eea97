import { Byte, isObject, tryParse } from '../json/syntax.js'
import { endsEvent, eventStart } from './framing/sse.js'

/** A usage event is well under 2 KB. A longer event is never held back or removed. */
const MAX_EVENT_BYTES = 8 * 1024
const MARKER = Buffer.from('_tokens"')
const HAS_CHOICE = /"choices": ?\[\{/
const DATA_LINE = /^data:(.*)$/gm
/** Objects that describe the usage, and come only because it was asked for. */
const USAGE_FIELDS = new Set(['usage', 'usage_breakdown', 'x_groq', 'latency_checkpoint', 'timings'])

function isContent([name, value]: [string, unknown]): boolean {
  if (value === null || USAGE_FIELDS.has(name)) return false
  return name === 'error' || (typeof value === 'object' && Object.keys(value).length > 0)
}

function isUsageOnly(event: Buffer): boolean {
  const text = event.toString('latin1')
  if (HAS_CHOICE.test(text)) return false
  const data = tryParse(Array.from(text.matchAll(DATA_LINE), (line) => line[1]).join('\n'))
  return (
    isObject(data) &&
    isObject(data.usage) &&
    Array.isArray(data.choices) &&
    !Object.entries(data).some(isContent)
  )
}

/** The position after the first empty line's CR or LF, or -1. */
function eventEnd(bytes: Buffer, from: number, before: number | undefined): number {
  let previous = before
  for (let at = from; at < bytes.length; at++) {
    if (endsEvent(previous, bytes[at])) return at + 1
    previous = bytes[at]
  }
  return -1
}

function afterLineEnds(bytes: Buffer, from: number): number {
  let at = from
  while (bytes[at] === Byte.LF || bytes[at] === Byte.CR) at++
  return at
}

/**
 * Takes the usage-only event out of an OpenAI-style stream, for a client that did not ask for it.
 * An unfinished event is held back only while it could still turn out to be that one.
 */
export class UsageEventFilter {
  #held: Buffer | undefined
  /** Whether the unfinished event is known to stay, so that its start has gone out. */
  #isPassing = false
  #lastByte: number | undefined
  #endedOnRemoval = false

  write(chunk: Buffer): Buffer | undefined {
    if (chunk.length === 0) return undefined
    const bytes = this.#held ? Buffer.concat([this.#held, chunk]) : chunk
    const before = this.#lastByte
    this.#lastByte = chunk[chunk.length - 1]

    let keptFrom = 0
    let floor = 0
    if (this.#isPassing) {
      floor = eventEnd(bytes, 0, before)
      if (floor < 0) return chunk
    } else if (this.#endedOnRemoval && before === Byte.CR && bytes[0] === Byte.LF) {
      // This LF completes the CRLF that ended the removed event.
      keptFrom = 1
    }
    floor = afterLineEnds(bytes, floor)

    const tail = eventStart(bytes, bytes.length, floor)
    let kept: Buffer[] | undefined
    for (let marker = bytes.indexOf(MARKER, floor); marker >= 0 && marker < tail;) {
      const start = eventStart(bytes, marker, floor)
      const end = eventEnd(bytes, marker, undefined)
      floor = afterLineEnds(bytes, end)
      if (end - start <= MAX_EVENT_BYTES && isUsageOnly(bytes.subarray(start, end))) {
        kept ??= []
        kept.push(bytes.subarray(keptFrom, start))
        keptFrom = bytes[end - 1] === Byte.CR && bytes[end] === Byte.LF ? end + 1 : end
      }
      marker = bytes.indexOf(MARKER, floor)
    }

    const tailBytes = bytes.length - tail
    this.#endedOnRemoval = kept !== undefined && keptFrom === bytes.length
    this.#isPassing =
      tailBytes > MAX_EVENT_BYTES || (tailBytes > 0 && HAS_CHOICE.test(bytes.toString('latin1', tail)))
    this.#held = tailBytes === 0 || this.#isPassing ? undefined : Buffer.from(bytes.subarray(tail))

    const keptTo = this.#held ? tail : bytes.length
    const last = keptFrom === 0 && keptTo === bytes.length ? bytes : bytes.subarray(keptFrom, keptTo)
    const output = kept ? Buffer.concat([...kept, last]) : last
    return output.length > 0 ? output : undefined
  }

  /** What was still held back when the stream ended. */
  end(): Buffer | undefined {
    const held = this.#held
    this.#held = undefined
    return held && !isUsageOnly(held) ? held : undefined
  }
}
