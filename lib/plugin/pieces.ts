/** A body in the chunks that it came in. */
export type Pieces = readonly Buffer[]

const JOINING_SPACE_BYTES = 4 * 1024 * 1024
let joiningSpace: Buffer | undefined

export function lengthOf(pieces: Pieces): number {
  return pieces.reduce((length, piece) => length + piece.length, 0)
}

export function join(pieces: Pieces): Buffer {
  return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces)
}

/**
 * The bytes in one buffer that is good only until the next call. A new one for each large body would double
 * what requests allocate, and V8 answers that with frequent full garbage collections.
 */
export function joinBriefly(pieces: Pieces): Buffer {
  if (pieces.length <= 1 || lengthOf(pieces) > JOINING_SPACE_BYTES) return join(pieces)
  joiningSpace ??= Buffer.allocUnsafeSlow(JOINING_SPACE_BYTES)
  let length = 0
  for (const piece of pieces) length += piece.copy(joiningSpace, length)
  return joiningSpace.subarray(0, length)
}

/** Applies an edit that gives a new buffer, or the one that it got. The result is safe to keep. */
export function applyEdit(pieces: Pieces, edit: (bytes: Buffer) => Buffer | undefined): Buffer | undefined {
  const bytes = joinBriefly(pieces)
  const result = edit(bytes)
  return result === bytes ? join(pieces) : result
}
