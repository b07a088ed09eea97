import { KeyTable } from './key-table.js'
import {
  Byte,
  closingQuote,
  containerEnd,
  hasBackslash,
  type NestedStringListener,
  skipSpace,
  type StringListener,
  tryParse
} from './syntax.js'

/** Takes a member's name and where its value lies. */
export type MemberVisitor = (name: string, start: number, end: number) => void

// Python's parser, and so many model servers, also take NaN and Infinity.
const NUMBER = /^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|NaN|-?Infinity)$/
const LITERALS = new KeyTable([true, false, null].map((value) => [String(value), value]))
const LONGEST_ESCAPED_KEY = 256
const ZERO = 0x30

/** Far above any real request: only the top levels and the way to inline media are walked. */
export const MOST_MEMBERS = 500_000

export class TooManyMembers extends Error {}

export function keysNamed(names: Iterable<string>): KeyTable<string> {
  return new KeyTable([...names].map((name) => [name, name]))
}

/** Walks a whole JSON text one level at a time, and decodes only the values asked for. */
export class JsonBytes {
  readonly bytes: Buffer
  readonly root: number
  /** The name of the root's member that is being walked, if it is one of the keys asked for. */
  rootKey: string | undefined
  #membersLeft = MOST_MEMBERS
  /** Finding a bad escape costs an exception, so the walk ends at the first. */
  #hasBadEscape = false
  readonly #onString: NestedStringListener | undefined

  /** `onString` hears of the strings inside the objects and arrays that are stepped over. */
  constructor(bytes: Buffer, onString?: NestedStringListener) {
    this.bytes = bytes
    const hasByteOrderMark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf
    this.root = skipSpace(bytes, hasByteOrderMark ? 3 : 0)
    this.#onString = onString
  }

  isObject(start: number): boolean {
    return this.bytes[start] === Byte.OpenBrace
  }

  isArray(start: number): boolean {
    return this.bytes[start] === Byte.OpenBracket
  }

  /** Visits the root's members. False if the text is not one well-formed object. */
  rootMembers(keys: KeyTable<string>, visit: MemberVisitor, onOtherKey?: StringListener): boolean {
    const end = this.members(this.root, keys, visit, onOtherKey)
    return end >= 0 && !this.#hasBadEscape && skipSpace(this.bytes, end) === this.bytes.length
  }

  /** Visits the members named in `keys`, duplicates too. Returns the object's end, or -1 if malformed. */
  members(start: number, keys: KeyTable<string>, visit: MemberVisitor, onOtherKey?: StringListener): number {
    const { bytes } = this
    if (!this.isObject(start)) return -1
    let at = skipSpace(bytes, start + 1)
    if (bytes[at] === Byte.CloseBrace) return at + 1
    while (bytes[at] === Byte.Quote && !this.#hasBadEscape) {
      if (this.#membersLeft-- === 0) throw new TooManyMembers()
      const quote = closingQuote(bytes, at + 1)
      if (quote < 0) break
      const colon = skipSpace(bytes, quote + 1)
      if (bytes[colon] !== Byte.Colon) break
      const name = keys.find(bytes, at + 1, quote) ?? this.#escapedName(keys, at, quote + 1)
      if (start === this.root) this.rootKey = name
      const valueStart = skipSpace(bytes, colon + 1)
      const valueEnd = this.valueEnd(valueStart)
      if (valueEnd < 0) break
      if (name !== undefined) visit(name, valueStart, valueEnd)
      else if (quote - at < LONGEST_ESCAPED_KEY) onOtherKey?.(at + 1, quote)
      at = skipSpace(bytes, valueEnd)
      if (bytes[at] === Byte.CloseBrace) return at + 1
      if (bytes[at] !== Byte.Comma) break
      at = skipSpace(bytes, at + 1)
    }
    return -1
  }

  /** Visits an array's elements, up to the first malformed one. */
  elements(start: number, visit: (start: number, end: number) => void): void {
    let at = start
    do {
      const valueStart = skipSpace(this.bytes, at + 1)
      const valueEnd = this.valueEnd(valueStart)
      if (valueEnd < 0) return
      visit(valueStart, valueEnd)
      at = skipSpace(this.bytes, valueEnd)
    } while (this.bytes[at] === Byte.Comma)
  }

  /** A string, number, boolean or null. An object or array comes back empty. */
  shallowValue(start: number, end: number): unknown {
    const { bytes } = this
    if (bytes[start] === Byte.Quote) {
      if (!hasBackslash(bytes, start, end)) return bytes.toString('utf8', start + 1, end - 1)
      const text = tryParse(bytes.toString('utf8', start, end))
      this.#hasBadEscape ||= text === undefined
      return text
    }
    if (this.isObject(start)) return {}
    if (this.isArray(start)) return []
    return this.#bareValue(start, end)
  }

  #bareValue(start: number, end: number): number | boolean | null | undefined {
    const { bytes } = this
    let whole = 0
    let at = start
    for (; at < end && bytes[at]! >= ZERO && bytes[at]! <= ZERO + 9; at++)
      whole = whole * 10 + bytes[at]! - ZERO
    if (at === end && bytes[start] !== ZERO && end - start < 16) return whole
    const literal = LITERALS.find(bytes, start, end)
    if (literal !== undefined) return literal
    const text = bytes.toString('latin1', start, end)
    return NUMBER.test(text) ? Number(text) : undefined
  }

  /** The position after the value at `start`, or -1 if it is malformed. */
  valueEnd(start: number): number {
    const { bytes } = this
    if (bytes[start] === Byte.Quote) {
      const quote = closingQuote(bytes, start + 1)
      return quote < 0 ? -1 : quote + 1
    }
    if (this.isObject(start) || this.isArray(start)) return containerEnd(bytes, start, this.#onString)
    let end = start
    for (; end < bytes.length; end++) {
      const byte = bytes[end]!
      if (byte <= Byte.Space || byte === Byte.Comma || byte === Byte.CloseBrace || byte === Byte.CloseBracket)
        break
    }
    return end === start || this.#bareValue(start, end) === undefined ? -1 : end
  }

  #escapedName(keys: KeyTable<string>, start: number, end: number): string | undefined {
    if (end - start > LONGEST_ESCAPED_KEY || !hasBackslash(this.bytes, start, end)) return undefined
    const name = this.shallowValue(start, end)
    if (typeof name !== 'string') return undefined
    const decoded = Buffer.from(name)
    return keys.find(decoded, 0, decoded.length)
  }
}
