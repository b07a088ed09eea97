import { IncomingMessage } from 'node:http'
import type { Readable } from 'node:stream'
import type { Clock } from '../clock.js'
import type { BodyLimits } from '../config/token-limit.js'
import { Byte, skipPreamble } from '../json/syntax.js'
import { toBuffer } from './pieces.js'
import { hastenScavenge } from './scavenge.js'

/** Why reading stopped. */
export type Stop = 'ended' | 'not_json' | 'too_large' | 'no_memory' | 'too_slow' | 'broken'

export interface Collected {
  readonly stop: Stop
  readonly chunks: Buffer[]
}

/** Buffers for large bodies, from a host that can use them again. */
export interface BodySpace {
  /** Takes chunks that nothing else holds, and leaves them empty. Undefined, with no change, at other sizes. */
  adopt(chunks: readonly Buffer[], length: number): Buffer | undefined
  /** For bytes that nothing will read again. Any that did not come from `adopt` are left alone. */
  reuse(body: Buffer): void
}

/** A body that holds more than this has a deadline, so that stalled uploads cannot keep the shared room. */
const UNTIMED_BYTES = 64 * 1024
export const READ_DEADLINE_MS = 300_000

let bufferedInProcess = 0

function ignore(): void {}

/** Undefined while only a preamble has been seen. */
export function startsJsonObject(chunk: Buffer): boolean | undefined {
  const start = skipPreamble(chunk)
  return start === chunk.length ? undefined : chunk[start] === Byte.OpenBrace
}

/** Whether the bytes open as JSON does in UTF-16 or UTF-32: with a byte order mark or a zero. */
export function startsWideText(bytes: Buffer): boolean {
  const start = skipPreamble(bytes)
  return bytes[0] === 0 || bytes[1] === 0 || bytes[start]! >= 0xfe
}

/** Reads one request's bytes into memory, within its own limit and that of the process. */
export class BodyBuffer {
  private bytes = 0

  constructor(
    readonly limits: BodyLimits,
    private readonly clock: Clock,
    readonly space?: BodySpace
  ) {}

  /** With `jsonOnly`, it stops as soon as the bytes are seen not to be a JSON object. */
  collect(source: Readable, jsonOnly: boolean, declaredLength: number): Promise<Collected> {
    const { maxBodyBytes, maxBufferedBytes } = this.limits
    const chunks: Buffer[] = []
    let size = 0
    let isWanted = jsonOnly ? undefined : true
    let isOnlyReader = source instanceof IncomingMessage && !source.readableDidRead

    const readAvailable = (): Stop | undefined => {
      isOnlyReader &&= source.listenerCount('data') === 0
      for (let read; (read = source.read() as Buffer | string | null) !== null;) {
        const chunk = toBuffer(read)
        chunks.push(chunk)
        size += chunk.length
        this.bytes += chunk.length
        bufferedInProcess += chunk.length
        isWanted ??= startsJsonObject(chunk)

        if (isWanted === false) return 'not_json'
        if (Math.max(size, declaredLength) > maxBodyBytes) return 'too_large'
        if (bufferedInProcess > maxBufferedBytes) return 'no_memory'
      }
      return undefined
    }

    return new Promise((resolve) => {
      const finish = (stop: Stop): void => {
        // At once, or a source that has no more would end before it had its bytes back.
        if (stop !== 'ended' && stop !== 'broken')
          for (const unused of chunks.toReversed()) source.unshift(unused)
        const whole = stop === 'ended' && isOnlyReader ? this.space?.adopt(chunks, size) : undefined
        if (!whole && size > UNTIMED_BYTES) hastenScavenge(size)
        resolve({ stop, chunks: whole ? [whole] : chunks })
      }
      const begin = (): void => {
        if (source.destroyed) finish(source.readableEnded ? 'ended' : 'broken')
        else if (source instanceof IncomingMessage && source.complete) finish(readAvailable() ?? 'ended')
        else this.follow(source, readAvailable, finish)
      }
      // A small body has usually come with its headers, and is whole by the end of the turn.
      const isSmall =
        source instanceof IncomingMessage && declaredLength > 0 && declaredLength <= UNTIMED_BYTES
      // A hook that listens too has set it flowing, and it would be gone by then.
      if (isSmall && !source.readableFlowing) setImmediate(begin)
      else begin()
    })
  }

  private follow(
    source: Readable,
    readAvailable: () => Stop | undefined,
    finish: (stop: Stop) => void
  ): void {
    const heldBefore = this.bytes
    let cancelDeadline: (() => void) | undefined
    const stopWith = (stop: Stop): void => {
      source.off('readable', onReadable).off('end', onEnd).off('close', onBreak)
      // The source lives as long as the answer takes, and our listener would keep the chunks with it.
      source.off('error', onBreak).on('error', ignore)
      cancelDeadline?.()
      finish(stop)
    }
    const onEnd = (): void => stopWith('ended')
    const onBreak = (): void => stopWith('broken')
    const onReadable = (): void => {
      const stop = readAvailable()
      if (stop) stopWith(stop)
      else if (this.bytes - heldBefore > UNTIMED_BYTES)
        cancelDeadline ??= this.clock.after(READ_DEADLINE_MS, () => stopWith('too_slow'))
    }
    source.on('readable', onReadable).on('end', onEnd).on('close', onBreak).on('error', onBreak)
  }

  release(): void {
    bufferedInProcess -= this.bytes
    this.bytes = 0
  }
}
