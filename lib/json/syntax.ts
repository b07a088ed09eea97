export const LF = 0x0a
export const CR = 0x0d
export const SPACE = 0x20
export const QUOTE = 0x22
export const COMMA = 0x2c
export const COLON = 0x3a
export const OPEN_BRACKET = 0x5b
const BACKSLASH = 0x5c
export const CLOSE_BRACKET = 0x5d
export const OPEN_BRACE = 0x7b
export const CLOSE_BRACE = 0x7d

const PREAMBLE = new Set([SPACE, 0x09, LF, CR, 0xef, 0xbb, 0xbf])

/** Strings this long may be media. */
export const LONG_STRING_BYTES = 256

/** Takes where a string's text lies, without its quotes. */
export type StringListener = (start: number, end: number) => void

export type JsonObject = Record<string, unknown>

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** The value of a JSON text, or undefined if it is malformed. */
export function tryParse(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

export function skipSpace(bytes: Buffer, from: number): number {
  let at = from
  while (at < bytes.length && bytes[at]! <= SPACE) at++
  return at
}

/** Steps over white space and the bytes of a byte order mark, which may have come in pieces. */
export function skipPreamble(bytes: Buffer): number {
  let at = 0
  while (PREAMBLE.has(bytes[at]!)) at++
  return at
}

export function hasBackslash(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] === BACKSLASH) return true
  return false
}

/** A native search costs about as much as looking at this many bytes. */
const NATIVE_SEARCH_BYTES = 24
/** Starting the pattern costs about as much as this many searches. */
const FEW_QUOTES = 6
const SMALLEST_WINDOW_BYTES = 2 * 1024
const LARGEST_WINDOW_BYTES = 32 * 1024

/** Four characters to a turn, because the loop costs more than the comparisons. */
const NO_QUOTE = '(?:[^"][^"][^"][^"])*[^"]*'
const ESCAPED_QUOTE = String.raw`(?<=(?:[^\\]|^)(?:\\\\)*\\)"`
/** It always matches, so it never goes back. */
const STRING_TEXT = new RegExp(`${NO_QUOTE}(?:${ESCAPED_QUOTE}${NO_QUOTE})*`, 'y')

/** Whether an odd number of backslashes lies just before `at`, looking no further back than `from`. */
export function isEscaped(bytes: Buffer, from: number, at: number): boolean {
  let first = at
  while (first > from && bytes[first - 1] === BACKSLASH) first--
  return (at - first) % 2 === 1
}

/** The quote that closes the string whose text starts at `from`, or -1. */
export function closingQuote(bytes: Buffer, from: number): number {
  const stop = Math.min(from + NATIVE_SEARCH_BYTES, bytes.length)
  let at = from
  for (; at < stop; at++) {
    const byte = bytes[at]
    if (byte === QUOTE) return at
    if (byte === BACKSLASH) at++
  }
  return searchClosingQuote(bytes, at)
}

/**
 * Text with a few escaped quotes tends to have many, so a pattern takes over from searching for each.
 * Its short-lived windows also bring on minor garbage collections, which free the chunks of large bodies
 * before V8 starts a full one for them.
 */
function searchClosingQuote(bytes: Buffer, from: number): number {
  let at = from
  for (let escaped = 0; ; escaped++) {
    const quote = bytes.indexOf(QUOTE, at)
    if (quote < 0 || !isEscaped(bytes, from, quote)) return quote
    at = quote + 1
    if (escaped < FEW_QUOTES) continue
    const window = Math.min(SMALLEST_WINDOW_BYTES + at - from, LARGEST_WINDOW_BYTES)
    STRING_TEXT.lastIndex = 0
    STRING_TEXT.test(bytes.toString('latin1', at, at + window))
    at += STRING_TEXT.lastIndex
  }
}

/**
 * The position after the object or array that opens at `start`, or -1 if it does not close.
 * Brackets are counted, not matched, so nesting costs no memory.
 */
export function containerEnd(bytes: Buffer, start: number, onString?: StringListener): number {
  let depth = 0
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at]
    if (byte === QUOTE) {
      const quote = closingQuote(bytes, at + 1)
      if (quote < 0) return -1
      onString?.(at + 1, quote)
      at = quote
    } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++
    else if ((byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && --depth === 0) return at + 1
  }
  return -1
}
