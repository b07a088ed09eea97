import type { Transform } from 'node:stream'
import { createUsageReader } from '../usage/reader.js'
import type { Reading, UsageReader } from '../usage/usage.js'
import { codingOf, createDecoder, decodeAtOnce } from './encodings.js'
import { join } from './pieces.js'

export type HeaderLookup = (name: string) => unknown

export const NO_READING: Reading = { usage: undefined, final: false, generatedTokens: 0 }

/** Past this size, a body that has grown more than the ratio below is not read further. */
const TRUSTED_DECODED_BYTES = 64 * 1024 * 1024
const LARGEST_INFLATION = 200

const SMALL_ENCODED_BYTES = 16 * 1024

/** Reads the usage from a response's bytes as they are on the wire. */
export class Meter {
  readonly reader: UsageReader
  private onDrain: (() => void) | undefined
  private decoder: Transform | undefined
  private readonly coding: string | undefined
  /** The start of an encoded body waits here, as it may be the whole of it. */
  private waiting: Buffer[] | undefined
  private encodedBytes = 0
  private decodedBytes = 0
  private onDecoded: (() => void) | undefined

  constructor(header: HeaderLookup) {
    this.reader = createUsageReader(header)
    this.coding = codingOf(header('content-encoding'))
    if (this.coding !== undefined) this.waiting = []
  }

  /** Returns false when the decoder has enough to do for now. */
  write(chunk: Buffer): boolean {
    if (this.coding === undefined) {
      this.reader.write(chunk)
      return true
    }
    // Bytes that come after decoding has stopped must not bring the ratio back within its limit.
    if (!this.waiting && !this.decoder) return true
    this.encodedBytes += chunk.length
    if (this.encodedBytes > SMALL_ENCODED_BYTES) this.keepUp()
    this.waiting?.push(chunk)
    return this.decoder?.write(chunk) ?? true
  }

  /** From now on `reader` is shown the bytes as they come. */
  keepUp(): void {
    const { waiting } = this
    if (!waiting) return
    this.waiting = undefined
    this.decoder = createDecoder(this.coding!)
      ?.on('data', (chunk: Buffer) => this.readDecoded(chunk))
      .on('drain', () => this.onDrain?.())
      .on('end', () => this.stopDecoding())
      .on('error', () => this.stopDecoding())
    for (const chunk of waiting) this.decoder?.write(chunk)
  }

  /** Calls back whenever `write` may go on after it has returned false. */
  whenDrained(listener: () => void): void {
    this.onDrain = listener
  }

  /** Calls back at once, unless the decoder is behind. */
  end(onReading: (reading: Reading) => void): void {
    const finish = (): void => onReading(this.isInflating ? NO_READING : this.reader.read())
    const whole = this.waiting && decodeAtOnce(this.coding!, join(this.waiting))
    if (whole) this.reader.write(whole)
    else this.keepUp()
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
