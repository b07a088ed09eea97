/**
 * A large request body is moved into one buffer, which goes upstream in one write and then holds another
 * body. Only the gateway can do so, because only it knows when the bytes have left.
 */
import { channel } from 'node:diagnostics_channel'
import { copyInto } from '../../joiner.js'
import type { BodySpace } from '../../plugin/body-buffer.js'
import { hastenScavenge } from '../../plugin/scavenge.js'

/** The high-water mark of upstream sockets. */
export const SOCKET_BUFFER_BYTES = 64 * 1024
/** Above that mark, so the socket asks for nothing more until it has written the whole body. */
const SMALLEST_BYTES = 2 * SOCKET_BUFFER_BYTES
const LARGEST_BYTES = 8 * 1024 * 1024
const MOST_SPARE_BYTES = 16 * 1024 * 1024

const lent = new WeakSet<Buffer>()
/** The latest to come back is first. */
const spares: ArrayBufferLike[] = []

/** A tracer that listens here may keep the bytes. */
const sentChunks = channel('undici:request:bodyChunkSent')

function spaceFor(length: number): ArrayBufferLike {
  const capacity = 2 ** Math.ceil(Math.log2(length))
  const index = spares.findIndex((spare) => spare.byteLength === capacity)
  if (index >= 0) return spares.splice(index, 1)[0]!
  // A body that is refused or clamped never comes back.
  hastenScavenge(capacity)
  return Buffer.allocUnsafeSlow(capacity).buffer
}

function adopt(chunks: readonly Buffer[], length: number): Buffer | undefined {
  if (length < SMALLEST_BYTES || length > LARGEST_BYTES) return undefined
  const body = copyInto(Buffer.from(spaceFor(length), 0, length), chunks)
  for (const { buffer, length } of chunks) {
    // This frees a chunk's memory at once, not at a later garbage collection.
    if (length === buffer.byteLength) (buffer as ArrayBuffer).transfer(0)
  }
  lent.add(body)
  return body
}

function reuse(body: Buffer): void {
  if (!lent.delete(body) || sentChunks.hasSubscribers) return
  spares.unshift(body.buffer)
  let bytes = 0
  const firstTooMany = spares.findIndex((spare) => (bytes += spare.byteLength) > MOST_SPARE_BYTES)
  if (firstTooMany >= 0) spares.length = firstTooMany
}

export const bodySpace: BodySpace = { adopt, reuse }
