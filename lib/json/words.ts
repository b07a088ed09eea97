/** Looks at a string's text four bytes at a time, with no branch that depends on an escaped quote. */
const QUOTES = 0x22222222
const BACKSLASHES = 0x5c5c5c5c
const LOW_BITS = 0x7f7f7f7f

/** The top bit of each byte is clear where `word` has the byte that `wanted` repeats. */
function differences(word: number, wanted: number): number {
  return (((word & LOW_BITS) ^ wanted) + LOW_BITS) | word
}

/** The top bit is clear at a quote that follows no backslash, and at a backslash that follows one. */
function plainBytes(word: number, notBackslash: number, earlierNotBackslash: number): number {
  const unescaped = (notBackslash << 8) | (earlierNotBackslash >>> 24)
  return (differences(word, QUOTES) & unescaped) | (notBackslash & ~unescaped)
}

/** A position up to `to` before which every quote is escaped. The byte at `from` must not be escaped. */
export function skipEscapedQuotes(text: DataView, from: number, to: number): number {
  let at = from
  for (let earlier = -1; at + 8 <= to; at += 8) {
    const first = text.getInt32(at, true)
    const second = text.getInt32(at + 4, true)
    const inFirst = differences(first, BACKSLASHES)
    const inSecond = differences(second, BACKSLASHES)
    const plain = plainBytes(first, inFirst, earlier) & plainBytes(second, inSecond, inFirst)
    if ((plain | LOW_BITS) !== -1) break
    earlier = inSecond
  }
  return at
}
