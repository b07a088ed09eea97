import type { Findings, Tally } from '../tally.js'
import type { Framing } from './framing.js'
import { Scanner } from './scanner.js'
import { skim, type Skimmed } from './skim.js'

/** How a text stream marks off its events. */
export interface EventSyntax {
  /** The start of the event that holds `at`, no earlier than `floor`. */
  eventStart(bytes: Buffer, at: number, floor: number): number
  /** Makes the function that gives the JSON of events to `scanner`. */
  feeder(scanner: Scanner, onClosingLine: () => void): Feeder
}

/** Feeds from `from` to the end of an event and returns that end, or -1 if the event goes on. */
export type Feeder = (bytes: Buffer, from: number) => number

/**
 * A stream of small JSON events. Whole events are skimmed with one search, and only the last ones
 * that have a marker are scanned. The last event of a write may go on in the next, so it is scanned
 * as it comes, and none is kept.
 */
export class EventFraming implements Framing {
  readonly streamed = true
  readonly #tally: Tally
  readonly #syntax: EventSyntax
  readonly #edgeScanner: Scanner
  readonly #feedEdge: Feeder
  readonly #feedMarked: Feeder
  #marked: Findings[] = []
  #isInEvent = false

  constructor(tally: Tally, syntax: EventSyntax) {
    this.#tally = tally
    this.#syntax = syntax
    this.#edgeScanner = new Scanner((findings) => tally.add(findings, false), tally)
    this.#feedEdge = syntax.feeder(this.#edgeScanner, () => tally.finish())
    this.#feedMarked = syntax.feeder(new Scanner((findings) => this.#marked.push(findings)), () => {})
  }

  write(bytes: Buffer): void {
    let at = this.#isInEvent ? this.#feedEdge(bytes, 0) : 0
    if (at < 0) return
    const lastEvent = this.#syntax.eventStart(bytes, bytes.length - 1, at)
    if (lastEvent > at) {
      const events = bytes.subarray(at, lastEvent)
      this.#scanMarked(events, skim(events, this.#tally))
    }
    at = lastEvent
    while (at >= 0 && at < bytes.length) at = this.#feedEdge(bytes, at)
    this.#isInEvent = at < 0
  }

  end(): void {
    this.#edgeScanner.end()
  }

  /** Goes backwards, because a report with a total makes all earlier ones needless. */
  #scanMarked(bytes: Buffer, { markers, lastText }: Skimmed): void {
    const scanned: { findings: Findings[]; hasTextAfter: boolean }[] = []
    let start = bytes.length
    let hasTotal = false
    for (let index = markers.length - 1; index >= 0; index--) {
      const marker = markers[index]!
      if (marker >= start) continue
      if (hasTotal && start <= lastText) break
      start = this.#syntax.eventStart(bytes, marker, 0)
      const findings: Findings[] = (this.#marked = [])
      let end = start
      while (end >= 0 && end <= marker) end = this.#feedMarked(bytes, end)
      scanned.push({ findings, hasTextAfter: end <= lastText })
      hasTotal ||= findings.some(({ report }) => report?.hasTotal)
    }
    for (const { findings, hasTextAfter } of scanned.reverse()) {
      for (const found of findings) this.#tally.add(found, hasTextAfter)
    }
  }
}
