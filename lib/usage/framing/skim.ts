import { Byte, closingQuote, containerEnd, hasBackslash } from '../../json/syntax.js'
import type { Tally } from '../tally.js'
import { isAudio, LANDMARK, type Word, WORDS } from '../vocabulary.js'

export interface Skimmed {
  /** Positions, in order, inside the events that may report usage, a finish or a hosted tool. */
  readonly markers: readonly number[]
  /** Where the last generated text is, or -1. */
  readonly lastText: number
}

/** The bytes from the closing quote of one piece of text to the opening quote of the next. */
interface Gap {
  readonly start: number
  readonly end: number
  readonly hasMarker: boolean
  /** The quotes of the ignored string in which a later gap last differed. */
  ignoredStart: number
  ignoredEnd: number
}

/** Bounds the work of one comparison. */
const MAX_GAP_BYTES = 2048

function isDigit(byte: number | undefined): boolean {
  return byte! >= 0x30 && byte! <= 0x39
}

function quoteBefore(bytes: Buffer, at: number): number {
  let quote = at - 1
  while (quote >= 0 && bytes[quote] !== Byte.Quote) quote--
  return quote
}

/** The key of the value that opens at `valueStart`, if it is a known one. */
function keyBefore(bytes: Buffer, valueStart: number): Word | undefined {
  const end = quoteBefore(bytes, valueStart)
  return WORDS.find(bytes, quoteBefore(bytes, end) + 1, end)
}

/** Whether `at` lies in the string value of a key that means nothing to us, such as an id or padding. */
function isInIgnoredString(bytes: Buffer, gap: Gap, at: number): boolean {
  if (at > gap.ignoredStart && at <= gap.ignoredEnd) return true
  const quote = quoteBefore(bytes, at)
  const colon = bytes[quote - 1] === Byte.Space ? quote - 2 : quote - 1
  if (bytes[colon] !== Byte.Colon || bytes[colon - 1] !== Byte.Quote || keyBefore(bytes, quote)) return false
  const end = closingQuote(bytes, quote + 1)
  if (end < at || hasBackslash(bytes, quote, end)) return false
  gap.ignoredStart = quote
  gap.ignoredEnd = end
  return true
}

/** Compares eight bytes: a double is the widest value that compares without allocating. */
function repeats(view: DataView, at: number, shift: number): boolean {
  return view.getFloat64(at, true) === view.getFloat64(at + shift, true)
}

/** The first position before `stop` whose byte differs from the one `shift` further on, else `stop`. */
function firstDifference(view: DataView, from: number, stop: number, shift: number): number {
  let at = from
  while (
    at + 32 <= stop &&
    repeats(view, at, shift) &&
    repeats(view, at + 8, shift) &&
    repeats(view, at + 16, shift) &&
    repeats(view, at + 24, shift)
  )
    at += 32
  while (at + 8 <= stop && repeats(view, at, shift)) at += 8
  for (; at + 4 <= stop; at += 4) {
    const bits = view.getInt32(at, true) ^ view.getInt32(at + shift, true)
    if (bits !== 0) return at + ((31 - Math.clz32(bits & -bits)) >> 3)
  }
  while (at < stop && view.getUint8(at) === view.getUint8(at + shift)) at++
  return at
}

/**
 * Where the bytes at `from` stop repeating `gap`, or -1 if they differ from it in more than numbers
 * and ignored strings.
 */
function repeatEnd(bytes: Buffer, view: DataView, gap: Gap, from: number): number {
  const { end } = gap
  let known = gap.start
  let at = from
  for (;;) {
    const shift = at - known
    const stop = Math.min(end, bytes.length - shift)
    known = firstDifference(view, known, stop, shift)
    at = known + shift
    if (known >= stop) return known === end ? at : -1

    const isKnownDigit = isDigit(bytes[known])
    if (isDigit(bytes[at - 1]) ? isKnownDigit || isDigit(bytes[at]) : isKnownDigit && isDigit(bytes[at])) {
      while (isDigit(bytes[known])) known++
      while (isDigit(bytes[at])) at++
    } else if (isInIgnoredString(bytes, gap, known)) {
      known = gap.ignoredEnd
      at = closingQuote(bytes, at)
      if (at < 0) return -1
    } else return -1
  }
}

/**
 * Counts the generated text in a run of whole events, and notes where they have markers.
 * Most events differ from the one before only in their text. So once the search has crossed the gap
 * between two texts, the next gaps are just compared with it, which is several times faster.
 */
export function skim(bytes: Buffer, tally: Tally): Skimmed {
  const text = bytes.toString('latin1')
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  const markers: number[] = []
  let lastText = -1
  let gapStart = -1
  let hasMarker = false
  let isBroken = false

  LANDMARK.lastIndex = 0
  while (LANDMARK.test(text)) {
    let at = LANDMARK.lastIndex - 1
    const byte = bytes[at]
    if (byte !== Byte.Quote && byte !== Byte.OpenBrace && byte !== Byte.OpenBracket) {
      markers.push(at)
      hasMarker = true
      continue
    }

    const key = keyBefore(bytes, at)!
    if (byte !== Byte.Quote) {
      // After one that never closes, looking for the end of each later one would take quadratic time.
      const end: number = isBroken ? -1 : containerEnd(bytes, at)
      isBroken = end < 0
      gapStart = -1
      if (isBroken) continue
      if (key.isArguments && byte === Byte.OpenBrace && tally.addText(key, end - at)) lastText = at
      LANDMARK.lastIndex = end
      continue
    }

    const isShort = gapStart >= 0 && at - gapStart < MAX_GAP_BYTES
    const gap: Gap | undefined = isShort
      ? { start: gapStart, end: at + 1, hasMarker, ignoredStart: 0, ignoredEnd: 0 }
      : undefined
    hasMarker = false
    for (;;) {
      gapStart = closingQuote(bytes, at + 1)
      if (gapStart < 0) return { markers, lastText }
      const length = gapStart - at - 1
      if (length > 0 && !isAudio(key, length, bytes, at + 1) && tally.addText(key, length)) lastText = at
      if (!gap) break
      at = repeatEnd(bytes, view, gap, gapStart) - 1
      if (at < 0) break
      if (gap.hasMarker) markers.push(gapStart, at)
    }
    LANDMARK.lastIndex = gapStart
  }
  return { markers, lastText }
}
