/**
 * Looks at a string's text eight bytes at a time, with no branch that depends on an escaped quote.
 * V8 keeps a BigInt in a register only where `asIntN` cuts the result and every call is inlined.
 */
import { endianness } from 'node:os'

const QUOTES = 0x2222222222222222n
const BACKSLASHES = 0x5c5c5c5c5c5c5c5cn
const LOW_BITS = 0x7f7f7f7f7f7f7f7fn
const ALL_BITS = -1n
const IS_LITTLE_ENDIAN = endianness() === 'LE'

/** The top bit of each byte is clear where `word` has the byte that `wanted` repeats. */
function differences(word: bigint, wanted: bigint): bigint {
  return BigInt.asIntN(64, ((word & LOW_BITS) ^ wanted) + LOW_BITS) | word
}

/** The top bit is clear at a quote that follows no backslash, and at a backslash that follows one. */
function plainBytes(notQuote: bigint, notBackslash: bigint, earlierNotBackslash: bigint): bigint {
  const unescaped =
    BigInt.asIntN(64, notBackslash << 8n) | BigInt.asIntN(64, BigInt.asUintN(64, earlierNotBackslash) >> 56n)
  return notBackslash ^ (unescaped & (notQuote ^ notBackslash))
}

/** Takes four words a step, and stops before the first four that are not all plain. */
function firstDoubtfulWord(words: BigInt64Array, from: number, to: number): number {
  let at = from
  for (; at + 4 <= to; at += 4) {
    const a = words[at]!
    const b = words[at + 1]!
    const c = words[at + 2]!
    const d = words[at + 3]!
    const inA = differences(a, BACKSLASHES)
    const inB = differences(b, BACKSLASHES)
    const inC = differences(c, BACKSLASHES)
    const plain =
      plainBytes(differences(a, QUOTES), inA, differences(words[at - 1]!, BACKSLASHES)) &
      plainBytes(differences(b, QUOTES), inB, inA) &
      plainBytes(differences(c, QUOTES), inC, inB) &
      plainBytes(differences(d, QUOTES), differences(d, BACKSLASHES), inC)
    if (BigInt.asIntN(64, plain | LOW_BITS) !== ALL_BITS) break
  }
  return at
}

const views = new WeakMap<Buffer, BigInt64Array>()

/**
 * A position up to `to` before which every quote is escaped. `from` must follow an escaped quote and be 16 bytes
 * or more into the string, since the word that holds it and the word before are read whole.
 */
export function skipEscapedQuotes(bytes: Buffer, from: number, to: number): number {
  if (!IS_LITTLE_ENDIAN) return from
  const { byteOffset } = bytes
  let words = views.get(bytes)
  if (!words)
    views.set(bytes, (words = new BigInt64Array(bytes.buffer, 0, (byteOffset + bytes.length) >>> 3)))
  const stop = firstDoubtfulWord(words, (byteOffset + from) >>> 3, (byteOffset + to) >>> 3)
  return Math.max(from, stop * 8 - byteOffset)
}
