import { AsyncResource } from 'node:async_hooks'
import { Readable } from 'node:stream'
import { json, text } from 'node:stream/consumers'
import type { Clock } from '../clock.js'
import type { UsageEventFilter } from '../usage/usage-event-filter.js'
import type { Reading } from '../usage/usage.js'
import type { Meter } from './meter.js'
import { join, toBuffer } from './pieces.js'
import { hastenScavenge } from './scavenge.js'

export interface TapOptions {
  readonly meter: Meter
  readonly clock: Clock
  /** The client sees the end with the last byte of a declared length, before the source says so. */
  readonly length: number | undefined
  readonly filter: UsageEventFilter | undefined
  /** Only the provider knows the size of the input, so stopping before its count would be a discount. */
  readonly inputIsUnknown: boolean
  /** Called once, before the client can see the end. */
  readonly onEnd: (reading: Reading, interrupted: boolean) => void
}

/** How long a stream is read after its client has left, in case only its closing events are still to come. */
const GRACE_MS = 250
const QUIET_GRACE_PERIODS = 8

/** How long an answer that has been generated, and so will be billed, is read for its usage. */
const READ_ON_MS = 30_000

/** As long as the providers' SDKs wait for an answer that is not streamed. */
export const SLOWEST_ANSWER_MS = 600_000

/**
 * Chunks that arrive together go on together, which is cheaper than a write for each. Small ones come many
 * to a read of the socket, and are joined. Large ones take a read each, so they wait for the end of the turn.
 */
const LARGE_CHUNK_BYTES = 8 * 1024
const MOST_GATHERED_BYTES = 256 * 1024

/** Passes a response on as it comes, shows it to the meter, and reads on when the client leaves. */
export class ResponseTap extends Readable {
  private isWanted = false
  private isMeterBusy = false
  private isDetached = false
  private isOver = false
  private isPiped = false
  private received = 0
  private gathered: Buffer[] = []
  private gatheredBytes = 0
  private cancelTimer: (() => void) | undefined
  /** The source ends in the async context of whichever request opened its connection. */
  private readonly scope = new AsyncResource('PRAXIS_RESPONSE')

  constructor(
    private readonly source: Readable,
    private readonly options: TapOptions
  ) {
    super()
    options.meter.whenDrained(() => {
      this.isMeterBusy = false
      this.pump()
    })
    source
      .pause()
      .on('data', this.gather)
      .on('end', () => {
        this.takeGathered()
        this.finish(undefined)
      })
      .on('error', (error) => this.cut(error))
      .on('close', () => this.cut(undefined))
    if (source.destroyed) this.cut(source.errored ?? undefined)
  }

  /** undici's bodies have these two, and a proxy's own `onResponse` may call them. */
  json(): Promise<unknown> {
    return json(this)
  }

  text(): Promise<string> {
    return text(this)
  }

  override pipe<T extends NodeJS.WritableStream>(destination: T, options?: { end?: boolean }): T {
    this.isPiped = true
    return super.pipe(destination, options)
  }

  override _read(): void {
    this.isWanted = true
    this.pump()
  }

  /** The client has gone. */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    done(error)
    if (this.isOver) return
    this.isDetached = true
    this.options.meter.keepUp()
    this.pump()
    if (this.isOver) return
    if (this.options.inputIsUnknown) this.readToEnd()
    else this.decideLater(QUIET_GRACE_PERIODS)
  }

  private readToEnd(): void {
    this.cancelTimer = this.options.clock.after(SLOWEST_ANSWER_MS, () => this.cancel())
  }

  /** A tool that the provider has begun by then adds input that only it can count. */
  private unlessToolRuns(afterMs: number, act: () => void): void {
    const { clock, meter } = this.options
    this.cancelTimer = clock.after(afterMs, () => (meter.reader.hasHostedTool() ? this.readToEnd() : act()))
  }

  /** A stream that has gone quiet gets longer: its last text may have been sent, with the usage to come. */
  private decideLater(periodsLeft: number): void {
    const { reader } = this.options.meter
    const { received } = this
    this.unlessToolRuns(GRACE_MS, () => {
      if (!reader.streamed || reader.hasFinished()) this.unlessToolRuns(READ_ON_MS, () => this.cancel())
      else if (this.received > received || periodsLeft === 1) this.cancel()
      else this.decideLater(periodsLeft - 1)
    })
  }

  /** Stops the upstream, and settles on what has been seen. */
  cancel(): void {
    this.cut(undefined)
    this.source.destroy()
  }

  private pump(): void {
    if (this.isOver || ((this.isWanted || this.isDetached) && !this.isMeterBusy)) this.source.resume()
    else this.source.pause()
  }

  private readonly gather = (data: Uint8Array | string): void => {
    const chunk = toBuffer(data)
    const isFirst = this.gathered.push(chunk) === 1
    this.gatheredBytes += chunk.length
    if (this.gatheredBytes >= MOST_GATHERED_BYTES) this.takeGathered()
    else if (isFirst && chunk.length >= LARGE_CHUNK_BYTES) setImmediate(this.takeGathered)
    else if (isFirst) process.nextTick(this.takeGathered)
  }

  private readonly takeGathered = (): void => {
    const { gathered, gatheredBytes } = this
    if (gathered.length === 0) return
    this.gathered = []
    this.gatheredBytes = 0
    if (gatheredBytes < gathered.length * LARGE_CHUNK_BYTES) return this.receive(join(gathered))

    // Reading events fills the heap by itself.
    if (!this.options.meter.reader.streamed) hastenScavenge(gatheredBytes)
    // A pipe would pause at each chunk. Given them all, the response makes one write of them, with no copy.
    const takesAll = this.isPiped && this.readableFlowing
    for (const chunk of gathered) {
      if (takesAll) this.resume()
      this.receive(chunk)
    }
  }

  private receive(chunk: Buffer): void {
    if (this.isOver) return
    this.isMeterBusy = !this.options.meter.write(chunk)
    this.received += chunk.length
    if (this.received === this.options.length) this.finish(chunk)
    else this.pass(chunk)
    this.pump()
  }

  private pass(chunk: Buffer | undefined): void {
    if (this.isDetached || !chunk) return
    const kept = this.options.filter ? this.options.filter.write(chunk) : chunk
    if (kept?.length) this.isWanted = this.push(kept)
  }

  private finish(lastChunk: Buffer | undefined): void {
    this.conclude(false, () => {
      this.pass(lastChunk)
      this.flushFilter()
      this.push(null)
    })
  }

  private cut(error: Error | undefined): void {
    const { source } = this
    // What came before the break is still the client's, and still counts.
    source.off('data', this.gather)
    for (let data; source.readableLength > 0 && (data = source.read() as Uint8Array | string | null);)
      this.gather(data)
    this.takeGathered()
    if (this.isOver) return
    this.flushFilter()
    // A turn later, once those bytes have been written. The consumer may not be listening yet.
    this.conclude(true, () => setImmediate(() => this.on('error', () => {}).destroy(error)))
  }

  private flushFilter(): void {
    const rest = this.isDetached ? undefined : this.options.filter?.end()
    if (rest?.length) this.push(rest)
  }

  private conclude(wasCut: boolean, endForClient: () => void): void {
    if (this.isOver) return
    this.isOver = true
    this.cancelTimer?.()
    const { meter, onEnd } = this.options
    meter.end((reading) =>
      this.scope.runInAsyncScope(() => {
        onEnd(reading, wasCut && meter.reader.streamed)
        if (!this.isDetached) endForClient()
      })
    )
  }
}
