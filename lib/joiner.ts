export function copyInto(space: Buffer, chunks: readonly Buffer[]): Buffer {
  let at = 0
  for (const chunk of chunks) {
    space.set(chunk, at)
    at += chunk.length
  }
  return space
}

/**
 * Makes a function that copies chunks into one buffer, which is good only until its next call. A new buffer
 * each time would double what requests allocate, and V8 answers that with frequent full garbage collections.
 */
export function briefJoiner(spaceBytes: number): (chunks: readonly Buffer[], length: number) => Buffer {
  let space: Buffer | undefined
  return (chunks, length) => {
    if (length > spaceBytes) return Buffer.concat(chunks, length)
    space ??= Buffer.allocUnsafeSlow(spaceBytes)
    return copyInto(space, chunks).subarray(0, length)
  }
}
