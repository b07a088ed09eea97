import { closingQuote, containerEnd, OPEN_BRACE, OPEN_BRACKET, QUOTE } from '../../json/syntax.js'
import type { Findings, Tally } from '../tally.js'
import { LANDMARK, type Word, WORDS } from '../vocabulary.js'
import type { Framing } from './framing.js'
import { Scanner } from './scanner.js'

/** How a text stream marks off its events. */
export interface EventSyntax {
  /** The start of the event that holds `at`, no earlier than `floor`. */
  eventStart(bytes: Buffer, at: number, floor: number): number
  /** Makes the function that gives the JSON of events to `scanner`. */
  feeder(scanner: Scanner, onClosingLine: () => void): Feeder
}

/** Feeds from `from` to the end of an event and returns that end, or -1 if the event goes on. */
export type Feeder = (bytes: Buffer, from: number) => number

/** The known key that ends just before the value that opens at `valueStart`. */
function keyBefore(bytes: Buffer, valueStart: number): Word {
  let end = valueStart - 2
  while (bytes[end] !== QUOTE) end--
  let start = end
  while (bytes[start - 1] !== QUOTE) start--
  return WORDS.find(bytes, start, end)!
}

/**
 * A stream of small JSON events. Whole events are skimmed with one search, and only the last ones
 * that have a marker are scanned. An event that spans two writes is scanned as it comes, so none is kept.
 */
export class EventFraming implements Framing {
  readonly streamed = true
  readonly #tally: Tally
  readonly #syntax: EventSyntax
  readonly #edgeScanner: Scanner
  readonly #feedEdge: Feeder
  readonly #feedMarked: Feeder
  #marked: Findings[] = []
  /** Where the last skim saw text and markers. */
  #lastText = -1
  #markers: number[] = []

  constructor(tally: Tally, syntax: EventSyntax) {
    this.#tally = tally
    this.#syntax = syntax
    this.#edgeScanner = new Scanner((findings) => tally.add(findings, false), tally)
    this.#feedEdge = syntax.feeder(this.#edgeScanner, () => tally.finish())
    this.#feedMarked = syntax.feeder(new Scanner((findings) => this.#marked.push(findings)), () => {})
  }

  write(bytes: Buffer): void {
    let at = this.#feedEdge(bytes, 0)
    if (at < 0 || at === bytes.length) return
    const lastEvent = this.#syntax.eventStart(bytes, bytes.length - 1, at)
    if (lastEvent > at) {
      const events = bytes.subarray(at, lastEvent)
      this.#skim(events)
      this.#scanMarked(events)
    }
    at = lastEvent
    while (at >= 0 && at < bytes.length) at = this.#feedEdge(bytes, at)
  }

  end(): void {
    this.#edgeScanner.end()
  }

  #skim(bytes: Buffer): void {
    const text = bytes.toString('latin1')
    this.#lastText = -1
    this.#markers = []
    LANDMARK.lastIndex = 0
    while (LANDMARK.test(text)) {
      const at = LANDMARK.lastIndex - 1
      const byte = bytes[at]
      if (byte === QUOTE) {
        const quote = closingQuote(bytes, at + 1)
        if (quote < 0) return
        if (this.#tally.addText(keyBefore(bytes, at), quote - at - 1)) this.#lastText = at
        LANDMARK.lastIndex = quote
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        const end = containerEnd(bytes, at)
        if (end < 0) return
        const key = keyBefore(bytes, at)
        if (key.isArguments && byte === OPEN_BRACE && this.#tally.addText(key, end - at)) this.#lastText = at
        LANDMARK.lastIndex = end
      } else this.#markers.push(at)
    }
  }

  /** Goes backwards, because a report with a total makes all earlier ones needless. */
  #scanMarked(bytes: Buffer): void {
    const scanned: { findings: Findings[]; hasTextAfter: boolean }[] = []
    let start = bytes.length
    let hasTotal = false
    for (let index = this.#markers.length - 1; index >= 0; index--) {
      const marker = this.#markers[index]!
      if (marker >= start) continue
      if (hasTotal && start <= this.#lastText) break
      start = this.#syntax.eventStart(bytes, marker, 0)
      const findings: Findings[] = (this.#marked = [])
      const end = this.#feedMarked(bytes, start)
      scanned.push({ findings, hasTextAfter: end <= this.#lastText })
      hasTotal ||= findings.some(({ report }) => report?.hasTotal)
    }
    for (const { findings, hasTextAfter } of scanned.reverse()) {
      for (const found of findings) this.#tally.add(found, hasTextAfter)
    }
  }
}
