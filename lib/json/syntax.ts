import { skipEscapedQuotes } from './words.js'

/** A `const enum`, so that the compiler writes in the numbers. V8 loads an exported constant at every use. */
export const enum Byte {
  LF = 0x0a,
  CR = 0x0d,
  Space = 0x20,
  Quote = 0x22,
  Hash = 0x23,
  Apostrophe = 0x27,
  Comma = 0x2c,
  Slash = 0x2f,
  Colon = 0x3a,
  OpenBracket = 0x5b,
  Backslash = 0x5c,
  CloseBracket = 0x5d,
  OpenBrace = 0x7b,
  CloseBrace = 0x7d
}

const PREAMBLE = new Set([Byte.Space, 0x09, Byte.LF, Byte.CR, 0xef, 0xbb, 0xbf])

/** Strings this long may be media. */
export const LONG_STRING_BYTES = 256

/** Takes where a string's text lies, without its quotes. */
export type StringListener = (start: number, end: number) => void

/** Also takes where the part of the container that is or holds the string starts. */
export type NestedStringListener = (start: number, end: number, part: number) => void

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
  while (at < bytes.length && bytes[at]! <= Byte.Space) at++
  return at
}

/** Steps over white space and the bytes of a byte order mark, which may have come in pieces. */
export function skipPreamble(bytes: Buffer): number {
  let at = 0
  while (PREAMBLE.has(bytes[at]!)) at++
  return at
}

export function hasBackslash(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] === Byte.Backslash) return true
  return false
}

/** A native search costs about as much as looking at this many bytes. */
const NATIVE_SEARCH_BYTES = 24
/** After this many quotes within so many bytes, the next bytes are taken to be dense too. */
const DENSE_QUOTES = 8
const DENSE_BYTES = 512
const DENSE_RUN_BYTES = 4096

// V8 looks a buffer's methods up anew at every call, which is a fifth of a short search.
const { indexOf } = Buffer.prototype as { indexOf: (this: Buffer, byte: number, from: number) => number }

export function indexOfByte(bytes: Buffer, byte: number, from: number): number {
  return indexOf.call(bytes, byte, from)
}

/** Whether an odd number of backslashes lies just before `at`, looking no further back than `from`. */
export function isEscaped(bytes: Buffer, from: number, at: number): boolean {
  let first = at
  while (first > from && bytes[first - 1] === Byte.Backslash) first--
  return (at - first) % 2 === 1
}

/** The quote that closes the string whose text starts at `from`, or -1. */
export function closingQuote(bytes: Buffer, from: number): number {
  const stop = Math.min(from + NATIVE_SEARCH_BYTES, bytes.length)
  let at = from
  for (; at < stop; at++) {
    const byte = bytes[at]
    if (byte === Byte.Quote) return at
    if (byte === Byte.Backslash) at++
  }
  return searchClosingQuote(bytes, at)
}

/** Searches from quote to quote, except where they are as dense as in JSON that a string holds. */
function searchClosingQuote(bytes: Buffer, from: number): number {
  for (let at = from, countedFrom = from, quotes = 0; ;) {
    const quote = indexOfByte(bytes, Byte.Quote, at)
    if (quote < 0 || bytes[quote - 1] !== Byte.Backslash) return quote
    // Nearly always the backslash stands alone.
    if (bytes[quote - 2] === Byte.Backslash && !isEscaped(bytes, from, quote)) return quote
    at = quote + 1
    if (++quotes < DENSE_QUOTES) continue
    if (at - countedFrom < DENSE_BYTES)
      at = skipEscapedQuotes(bytes, at, Math.min(at + DENSE_RUN_BYTES, bytes.length))
    countedFrom = at
    quotes = 0
  }
}

/**
 * The position after the object or array that opens at `start`, or -1 if it does not close.
 * Brackets are counted, not matched, so nesting costs no memory.
 */
export function containerEnd(bytes: Buffer, start: number, onString?: NestedStringListener): number {
  const { length } = bytes
  let depth = 0
  let part = start
  for (let at = start; at < length; at++) {
    const byte = bytes[at]
    if (byte === Byte.Quote) {
      const quote = closingQuote(bytes, at + 1)
      if (quote < 0) return -1
      onString?.(at + 1, quote, depth === 1 ? at : part)
      at = quote
    } else if (byte === Byte.OpenBrace || byte === Byte.OpenBracket) {
      if (depth++ === 1) part = at
    } else if (byte === Byte.CloseBrace || byte === Byte.CloseBracket) {
      if (--depth === 0) return at + 1
    } else if (byte === Byte.Apostrophe || byte === Byte.Slash || byte === Byte.Hash) {
      // To a lenient parser these open a string or a comment, in which a quote would put us out of step.
      return -1
    }
  }
  return -1
}
