import { Byte } from '../../json/syntax.js'
import type { EventSyntax, Feeder } from './events.js'
import type { Scanner } from './scanner.js'

const DATA_FIELD = Buffer.from('data:')
const CLOSING_LINE = /^ ?\[DONE\]$/
const SHORT_DATA_BYTES = 8
const NOT_SHORT = '.'.repeat(SHORT_DATA_BYTES)
const SHORT_LINE_BYTES = 64

/** Whether `byte` ends an empty line, and so an event. Lines end in LF, CRLF or CR. */
export function endsEvent(previous: number | undefined, byte: number | undefined): boolean {
  return byte === Byte.LF
    ? previous === Byte.LF
    : byte === Byte.CR && (previous === Byte.LF || previous === Byte.CR)
}

/** The start of the event that holds `at`, no earlier than `floor`. */
export function eventStart(bytes: Buffer, at: number, floor: number): number {
  for (let last = lineBreakBefore(bytes, at); last > floor; last = lineBreakBefore(bytes, last)) {
    if (!endsEvent(bytes[last - 1], bytes[last])) continue
    if (bytes[last] === Byte.LF || bytes[last + 1] !== Byte.LF) return last + 1
    if (last + 1 < at) return last + 2
  }
  return floor
}

function lineBreakBefore(bytes: Buffer, before: number): number {
  const stop = Math.max(before - SHORT_LINE_BYTES, 0)
  for (let at = before - 1; at >= stop; at--) if (bytes[at] === Byte.LF || bytes[at] === Byte.CR) return at
  const lf = bytes.lastIndexOf(Byte.LF, stop)
  return lf + 1 + bytes.subarray(lf + 1, stop).lastIndexOf(Byte.CR)
}

function lineEnd(bytes: Buffer, from: number): number {
  const stop = Math.min(from + SHORT_LINE_BYTES, bytes.length)
  for (let at = from; at < stop; at++) if (bytes[at] === Byte.LF || bytes[at] === Byte.CR) return at
  const lf = bytes.indexOf(Byte.LF, stop)
  const line = bytes.subarray(stop, lf < 0 ? bytes.length : lf)
  const cr = line.indexOf(Byte.CR)
  return stop + (cr < 0 ? line.length : cr)
}

function feeder(scanner: Scanner, onClosingLine: () => void): Feeder {
  /** How much of `data:` the line has matched, or -1 on a line of another kind. */
  let matched = 0
  let previous = Byte.LF
  /** The line's data, while it is short enough to be the closing line. */
  let head = ''
  return (bytes, from) => {
    let at = from
    while (at < bytes.length) {
      const byte = bytes[at]!
      if (byte === Byte.LF || byte === Byte.CR) {
        const isLast = endsEvent(previous, byte)
        previous = byte
        matched = 0
        head = ''
        at++
        if (!isLast) continue
        scanner.end()
        return at
      }
      previous = byte
      if (matched >= 0 && matched < DATA_FIELD.length) {
        // A byte order mark may stand before the first field.
        if (matched > 0 || byte < 0x80) matched = byte === DATA_FIELD[matched] ? matched + 1 : -1
        at++
        continue
      }
      const end = lineEnd(bytes, at)
      if (matched > 0) {
        head =
          head.length + end - at < SHORT_DATA_BYTES ? head + bytes.toString('latin1', at, end) : NOT_SHORT
        if (head.length < SHORT_DATA_BYTES && CLOSING_LINE.test(head)) onClosingLine()
        scanner.write(bytes.subarray(at, end))
      }
      at = end
    }
    return -1
  }
}

/** Server-sent events. Only `data` lines are read. */
export const SSE: EventSyntax = { eventStart, feeder }

/** Whether the bytes at `start` are, or could grow into, a field or a comment. */
export function opensSse(bytes: Buffer, start: number): boolean {
  const head = bytes.toString('latin1', start, start + 6)
  return ['data:', 'event:', 'id:', 'retry:', ':'].some((field) =>
    field.startsWith(head.slice(0, field.length))
  )
}
