import type { Transform } from 'node:stream'
import { createUsageReader } from '../usage/reader.js'
import type { Reading, UsageReader } from '../usage/usage.js'
import { codingOf, createDecoder } from './encodings.js'

export type HeaderLookup = (name: string) => unknown

export const NO_READING: Reading = { usage: undefined, final: false, generatedTokens: 0 }

/** Past this size, a body that has grown more than the ratio below is not read further. */
const TRUSTED_DECODED_BYTES = 64 * 1024 * 1024
const LARGEST_INFLATION = 200

/** Reads the usage from a response's bytes as they are on the wire. */
export class Meter {
  readonly reader: UsageReader
  private onDrain: (() => void) | undefined
  private decoder: Transform | undefined
  private isEncoded = false
  private encodedBytes = 0
  private decodedBytes = 0
  private onDecoded: (() => void) | undefined

  constructor(header: HeaderLookup) {
    this.reader = createUsageReader(header)
    const coding = codingOf(header('content-encoding'))
    if (coding === undefined) return
    this.isEncoded = true
    this.decoder = createDecoder(coding)
      ?.on('data', (chunk: Buffer) => this.readDecoded(chunk))
      .on('drain', () => this.onDrain?.())
      .on('end', () => this.stopDecoding())
      .on('error', () => this.stopDecoding())
  }

  /** Returns false when the decoder has enough to do for now. */
  write(chunk: Buffer): boolean {
    if (this.decoder) {
      this.encodedBytes += chunk.length
      return this.decoder.write(chunk)
    }
    if (!this.isEncoded) this.reader.write(chunk)
    return true
  }

  /** Calls back whenever `write` may go on after it has returned false. */
  whenDrained(listener: () => void): void {
    this.onDrain = listener
  }

  /** Calls back at once, unless the decoder is behind. */
  end(onReading: (reading: Reading) => void): void {
    const finish = (): void => onReading(this.isInflating ? NO_READING : this.reader.read())
    if (!this.decoder) return finish()
    this.onDecoded = finish
    this.decoder.end()
  }

  private get isInflating(): boolean {
    return (
      this.decodedBytes > TRUSTED_DECODED_BYTES && this.decodedBytes > this.encodedBytes * LARGEST_INFLATION
    )
  }

  private readDecoded(chunk: Buffer): void {
    this.decodedBytes += chunk.length
    if (this.isInflating) this.stopDecoding()
    else this.reader.write(chunk)
  }

  private stopDecoding(): void {
    if (!this.decoder) return
    this.decoder.destroy()
    this.decoder = undefined
    ;(this.onDecoded ?? this.onDrain)?.()
  }
}
