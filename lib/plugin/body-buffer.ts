import type { Readable } from 'node:stream'
import type { BodyLimits } from '../config/token-limit.js'

/** Why reading stopped. */
export type Stop = 'ended' | 'not_json' | 'too_large' | 'no_memory' | 'broken'

export interface Collected {
  readonly stop: Stop
  readonly chunks: Buffer[]
}

const OPENING_BRACE = 0x7b
/** White space, and the bytes of a byte order mark. */
const PREAMBLE = new Set([0x20, 0x09, 0x0a, 0x0d, 0xef, 0xbb, 0xbf])

let bufferedInProcess = 0

/** Undefined while only a preamble has been seen. */
export function startsJsonObject(chunk: Buffer): boolean | undefined {
  for (const byte of chunk) if (!PREAMBLE.has(byte)) return byte === OPENING_BRACE
  return undefined
}

/** Reads one request's bytes into memory, within its own limit and that of the process. */
export class BodyBuffer {
  private bytes = 0

  constructor(private readonly limits: BodyLimits) {}

  /** With `jsonOnly`, it stops as soon as the bytes are seen not to be a JSON object. */
  collect(source: Readable, jsonOnly: boolean, declaredLength: number): Promise<Collected> {
    const { maxBodyBytes, maxBufferedBytes } = this.limits
    const chunks: Buffer[] = []
    let size = 0
    let isWanted = jsonOnly ? undefined : true

    return new Promise((resolve) => {
      const finish = (stop: Stop): void => {
        source.off('readable', onReadable).off('end', onEnd).off('close', onBreak)
        resolve({ stop, chunks })
      }
      const onEnd = (): void => finish('ended')
      const onBreak = (): void => finish('broken')
      const onReadable = (): void => {
        for (let read; (read = source.read() as Buffer | string | null) !== null;) {
          const chunk = typeof read === 'string' ? Buffer.from(read) : read
          chunks.push(chunk)
          size += chunk.length
          this.bytes += chunk.length
          bufferedInProcess += chunk.length
          isWanted ??= startsJsonObject(chunk)

          let stop: Stop | undefined
          if (isWanted === false) stop = 'not_json'
          else if (Math.max(size, declaredLength) > maxBodyBytes) stop = 'too_large'
          else if (bufferedInProcess > maxBufferedBytes) stop = 'no_memory'
          if (!stop) continue
          // At once, or a source that has no more would end before it had its bytes back.
          finish(stop)
          for (const unused of chunks.toReversed()) source.unshift(unused)
          return
        }
      }
      if (source.destroyed) return resolve({ stop: source.readableEnded ? 'ended' : 'broken', chunks })
      source.on('readable', onReadable).on('end', onEnd).on('close', onBreak).on('error', onBreak)
    })
  }

  release(): void {
    bufferedInProcess -= this.bytes
    this.bytes = 0
  }
}
