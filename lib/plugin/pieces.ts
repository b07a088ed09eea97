import { briefJoiner } from '../joiner.js'

/** A body in the chunks that it came in. */
export type Pieces = readonly Buffer[]

const joinInSpace = briefJoiner(4 * 1024 * 1024)

export function toBuffer(data: Uint8Array | string): Buffer {
  return Buffer.isBuffer(data) ? data : Buffer.from(data)
}

export function lengthOf(pieces: Pieces): number {
  return pieces.reduce((length, piece) => length + piece.length, 0)
}

export function join(pieces: Pieces): Buffer {
  return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces)
}

/** The bytes in one buffer that is good only until the next call. */
export function joinBriefly(pieces: Pieces): Buffer {
  return pieces.length <= 1 ? join(pieces) : joinInSpace(pieces, lengthOf(pieces))
}

/** Applies an edit that gives a new buffer, or the one that it got. The result is safe to keep. */
export function applyEdit(pieces: Pieces, edit: (bytes: Buffer) => Buffer | undefined): Buffer | undefined {
  const bytes = joinBriefly(pieces)
  const result = edit(bytes)
  return result === bytes ? join(pieces) : result
}
