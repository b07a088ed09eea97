import { Byte } from '../../json/syntax.js'
import type { EventSyntax } from './events.js'

/** Events that each end in `terminator`. It has a line feed in it, which no JSON string can have. */
function endingIn(terminator: string): EventSyntax {
  const { length } = terminator
  const needle = length === 1 ? terminator.charCodeAt(0) : Buffer.from(terminator)
  return {
    eventStart(bytes, at, floor) {
      const found = at - length < floor ? -1 : bytes.lastIndexOf(needle, at - length)
      return found < floor ? floor : found + length
    },
    feeder: (scanner) => (bytes, from) => {
      const found = bytes.indexOf(needle, from)
      scanner.write(bytes.subarray(from, found < 0 ? bytes.length : found + length))
      if (found < 0) return -1
      scanner.end()
      return found + length
    }
  }
}

/** One JSON object on each line. */
export const NDJSON = endingIn('\n')

/** Whether the first line is a whole object, and no part of a larger one can follow. */
export function opensNdjson(bytes: Buffer, start: number): boolean {
  const lf = bytes.indexOf(Byte.LF, start)
  return (
    lf > 0 &&
    bytes[lf + 1] === Byte.OpenBrace &&
    bytes[bytes[lf - 1] === Byte.CR ? lf - 2 : lf - 1] === Byte.CloseBrace
  )
}

/** Google indents a streamed array so that only an element's closing brace starts a line. */
export const GOOGLE_ARRAY = endingIn('\n}')

export function opensGoogleArray(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, 6) === '[{\n  "'
}
