import {
  Byte,
  closingQuote,
  indexOfByte,
  isEscaped,
  isObject,
  type JsonObject,
  tryParse
} from '../../json/syntax.js'
import { reportOf } from '../normalize.js'
import type { Findings, Tally } from '../tally.js'
import { HEAD_BYTES, isAudio, type Place, ROOT, TYPES, type Word, WORDS } from '../vocabulary.js'

const MAX_USAGE_BYTES = 256 * 1024
/** After this many bytes without a string, as in an embedding, native searches take over. */
const LONG_RUN_BYTES = 128
const LETTER_T = 0x74
const DIGIT_NINE = 0x39

function indexOrEnd(bytes: Buffer, byte: number, from: number): number {
  const at = indexOfByte(bytes, byte, from)
  return at < 0 ? bytes.length : at
}

/**
 * Follows JSON objects through pieces of any size, in constant memory. It tracks only strings and
 * braces, and parses only the values that stand at a provider's usage path.
 */
export class Scanner {
  /** How many top-level objects have begun. */
  objects = 0
  readonly #onFindings: (findings: Findings) => void
  readonly #tally: Tally | undefined
  #findings: Findings | undefined
  /** Counts that stand at the top level, not in a usage object. */
  #looseFields: JsonObject | undefined
  #hasChoice = false

  #depth = 0
  /** The open objects that lie on a provider's path, outermost first. */
  readonly #places: Place[] = []
  /** The last string, if it is a known key. */
  #word: Word | undefined
  /** The known key whose value comes next, and its place if that is on a path. */
  #key: Word | undefined
  #place: Place | undefined
  /** The place of the objects in the array that is open on a path. */
  #elementPlace: Place | undefined

  /** How much of an unfinished string has passed, or -1 outside one. */
  #stringBytes = -1
  #stringHead = ''
  #isEscaping = false

  /** The depth of the key under which strings do not count as text, or 0. */
  #mutedDepth = 0
  #arguments: Word | undefined
  #argumentBytes = 0

  /** The usage value that is being collected. */
  #capture: { key: Word; place: Place; depth: number; text: string } | undefined

  /** Generated text is counted in `tally`, if there is one. */
  constructor(onFindings: (findings: Findings) => void, tally?: Tally) {
    this.#onFindings = onFindings
    this.#tally = tally
  }

  write(bytes: Buffer): void {
    const end = bytes.length
    if (end === 0) return
    let at = this.#stringBytes < 0 ? 0 : this.#continueString(bytes)
    let captureStart = 0
    let runEnd = at + LONG_RUN_BYTES
    let nextQuote = -1
    let nextOpen = -1
    let nextClose = -1

    for (; at < end; at++) {
      const byte = bytes[at]!
      if (byte <= Byte.Space) continue
      if (this.#key && this.#startValue(this.#key, byte)) captureStart = at

      if (byte === Byte.Quote) {
        const quote = closingQuote(bytes, at + 1)
        if (quote < 0) {
          this.#suspendString(bytes, at + 1)
          break
        }
        this.#endString(bytes, at + 1, quote, quote - at - 1)
        at = quote
        runEnd = at + LONG_RUN_BYTES
      } else if (byte === Byte.Colon) {
        this.#endKey()
      } else if (byte === Byte.OpenBrace) {
        this.#open()
      } else if (byte === Byte.Comma || byte === Byte.CloseBrace) {
        if (this.#capture?.depth === this.#depth) this.#endCapture(bytes.toString('latin1', captureStart, at))
        if (byte === Byte.CloseBrace) this.#close()
        else if (at > runEnd && !this.#capture) {
          if (nextQuote < at) nextQuote = indexOrEnd(bytes, Byte.Quote, at)
          if (nextOpen < at) nextOpen = indexOrEnd(bytes, Byte.OpenBrace, at)
          if (nextClose < at) nextClose = indexOrEnd(bytes, Byte.CloseBrace, at)
          at = Math.min(nextQuote, nextOpen, nextClose) - 1
          runEnd = at + LONG_RUN_BYTES
        }
      }
    }

    if (!this.#capture) return
    if (this.#capture.text.length + end - captureStart > MAX_USAGE_BYTES) this.#capture = undefined
    else this.#capture.text += bytes.toString('latin1', captureStart)
  }

  /** Ends the body or event, complete or not, and makes ready for another. */
  end(): void {
    if (this.#key?.isText && this.#stringBytes > 0) this.#endSplitString()
    // A number may have lost digits to the cut. An object that parses is whole.
    if (this.#capture?.text.startsWith('{')) this.#endCapture('')
    this.#unmute()
    this.#report()
    this.#depth = this.#places.length = 0
    this.#stringBytes = -1
    this.#word = this.#key = this.#place = this.#elementPlace = this.#capture = undefined
  }

  #extendString(bytes: Buffer, start: number, end: number): void {
    const wanted = HEAD_BYTES - this.#stringHead.length
    if (wanted > 0) this.#stringHead += bytes.toString('latin1', start, Math.min(end, start + wanted))
    this.#stringBytes += end - start
  }

  #suspendString(bytes: Buffer, start: number): void {
    this.#stringBytes = 0
    this.#stringHead = ''
    this.#extendString(bytes, start, bytes.length)
    this.#isEscaping = isEscaped(bytes, start, bytes.length)
  }

  /** Returns where the string that an earlier piece began is over. */
  #continueString(bytes: Buffer): number {
    const from = this.#isEscaping ? 1 : 0
    const quote = closingQuote(bytes, from)
    this.#extendString(bytes, 0, quote < 0 ? bytes.length : quote)
    if (quote >= 0) {
      this.#endSplitString()
      return quote + 1
    }
    this.#isEscaping = isEscaped(bytes, from, bytes.length)
    return bytes.length
  }

  #endSplitString(): void {
    const head = Buffer.from(this.#stringHead, 'latin1')
    this.#endString(head, 0, head.length, this.#stringBytes)
    this.#stringBytes = -1
  }

  #endString(bytes: Buffer, start: number, end: number, length: number): void {
    const key = this.#key
    if (this.#arguments) this.#argumentBytes += length + 4
    if (!key) {
      this.#word = WORDS.find(bytes, start, end)
      return
    }
    const holds = this.#place?.holds
    if (key.isText) {
      const counts = length > 0 && this.#mutedDepth === 0 && !isAudio(key, length, bytes, start)
      if (counts) this.#tally?.addText(key, length)
    } else if (holds === 'type') {
      const finding = TYPES.find(bytes, start, end)
      if (finding) this.#found()[finding] = true
    } else if (holds === 'finish' && length > 0) this.#found().hasFinished = true
    this.#word = this.#key = this.#place = undefined
  }

  #endKey(): void {
    const depth = this.#depth
    if (this.#mutedDepth === depth) this.#unmute()
    this.#key = this.#word
    this.#word = this.#place = undefined
    if (depth !== this.#places.length || depth === 0) return
    if (depth === 1) this.#elementPlace = undefined
    if (this.#key) this.#place = this.#places[depth - 1]!.children.get(this.#key.name)
  }

  /** Looks at the first byte of a known key's value. True if the value is to be collected. */
  #startValue(key: Word, byte: number): boolean {
    if (byte === Byte.Quote) return false
    const place = this.#place
    const depth = this.#depth
    this.#key = undefined
    if (byte !== Byte.OpenBrace) this.#place = undefined

    if (this.#mutedDepth === 0 && (byte === Byte.OpenBrace || byte === Byte.OpenBracket)) {
      if (key.isEcho || key.isArguments) this.#mutedDepth = depth
      if (key.isArguments && byte === Byte.OpenBrace) this.#arguments = key
    }
    if (!place) return false
    if (place.isArray && byte === Byte.OpenBracket) this.#elementPlace = place
    if (place.holds === 'finish' && byte === LETTER_T) this.#found().hasFinished = true
    const holdsUsage = place.holds === 'usage' || place.holds === 'opening usage'
    if (!holdsUsage || (byte !== Byte.OpenBrace && byte > DIGIT_NINE)) return false
    this.#capture = { key, place, depth, text: '' }
    this.#place = undefined
    return true
  }

  #open(): void {
    const depth = this.#depth++
    if (depth === 0) {
      this.objects++
      this.#hasChoice = false
    }
    const place = depth === 0 ? ROOT : (this.#place ?? this.#elementPlace)
    if (place && depth === this.#places.length && (depth <= 1 || place === this.#place)) {
      this.#places.push(place)
      if (place.isArray) this.#hasChoice = true
    }
    this.#place = undefined
  }

  #close(): void {
    const depth = this.#depth
    if (depth === 0) return
    if (this.#mutedDepth === depth) this.#unmute()
    if (this.#places.length === depth) this.#places.pop()
    if (--this.#depth === 0) this.#report()
  }

  #unmute(): void {
    if (this.#arguments) this.#tally?.addText(this.#arguments, this.#argumentBytes)
    this.#arguments = undefined
    this.#mutedDepth = this.#argumentBytes = 0
  }

  #endCapture(lastPiece: string): void {
    const { key, place, text } = this.#capture!
    this.#capture = undefined
    const whole = text + lastPiece
    const value = whole.length > MAX_USAGE_BYTES ? undefined : tryParse(whole)
    const findings = this.#found()
    if (!isObject(value)) {
      this.#looseFields = { ...this.#looseFields, [key.name]: value }
      return
    }
    const report = reportOf(value)
    if (!report) return
    findings.report = report
    findings.isOpening = place.holds === 'opening usage'
  }

  #found(): Findings {
    return (this.#findings ??= {
      report: undefined,
      isOpening: false,
      hasChoice: false,
      hasFinished: false,
      runsHostedTool: false
    })
  }

  #report(): void {
    const findings = this.#findings
    if (!findings) return
    if (this.#looseFields) findings.report ??= reportOf(this.#looseFields)
    findings.hasChoice = this.#hasChoice
    this.#findings = this.#looseFields = undefined
    this.#onFindings(findings)
  }
}
