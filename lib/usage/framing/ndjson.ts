import { LF } from '../../json/syntax.js'
import type { EventSyntax } from './events.js'

/** One JSON object on each line. */
export const NDJSON: EventSyntax = {
  eventStart: (bytes, at, floor) => (at > floor ? Math.max(floor, bytes.lastIndexOf(LF, at - 1) + 1) : floor),
  feeder: (scanner) => (bytes, from) => {
    const lineEnd = bytes.indexOf(LF, from)
    scanner.write(bytes.subarray(from, lineEnd < 0 ? bytes.length : lineEnd))
    if (lineEnd < 0) return -1
    scanner.end()
    return lineEnd + 1
  }
}
