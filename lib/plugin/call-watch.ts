import type { Readable } from 'node:stream'
import type { FastifyReply } from 'fastify'
import type { Api, BodyFacts, Endpoint } from '../api/call.js'
import type { Ending, Ticket } from '../core/call.js'
import type { Engine } from '../engine/engine.js'
import { NOT_OPEN, type OpenCall } from '../engine/open-calls.js'
import type { UsageEventFilter } from '../usage/usage-event-filter.js'
import { TOKEN_TYPES, type Usage } from '../usage/usage.js'
import { Meter, NO_READING, type HeaderLookup } from './meter.js'
import { ResponseTap, SLOWEST_ANSWER_MS } from './response-tap.js'

export interface AnswerHead {
  readonly status: number
  readonly header: HeaderLookup
}

interface WatchedCall {
  readonly reply: FastifyReply
  readonly endpoint: Endpoint
  readonly body: { readonly facts: BodyFacts | undefined; release(): void } | undefined
}

/** Their streams report the input first. */
const OPENS_WITH_USAGE: readonly Api[] = ['anthropic', 'gemini']

/** Follows an admitted call to its end, whichever way that comes, and settles its tickets. */
export class CallWatch implements OpenCall {
  readonly tickets: Ticket[] = []
  position = NOT_OPEN
  /** `waiting` is for the handler; `forwarded` is for the proxy's upstream. */
  private stage: 'waiting' | 'forwarded' | 'reading' | 'ended' = 'waiting'
  private tap: ResponseTap | undefined
  private reported: Usage | undefined
  private isClosed = false
  private cancelDeadline: (() => void) | undefined
  /** Once the proxy has the call, what the client is sent is no longer the measure. */
  isProxied = false

  constructor(
    private readonly call: WatchedCall,
    private readonly engine: Engine
  ) {
    engine.openCalls.add(this)
  }

  /** Whether the next payload sent is the first answer to this call. */
  get expectsPayload(): boolean {
    return !this.isProxied && !this.tap && (this.stage === 'waiting' || this.cancelDeadline !== undefined)
  }

  private get inputIsUnknown(): boolean {
    const { body, endpoint } = this.call
    const facts = body?.facts
    return (facts?.hasFiles || facts?.usesStoredContext) === true && !OPENS_WITH_USAGE.includes(endpoint.api)
  }

  forwarded(): void {
    this.isProxied = true
    if (this.stage === 'waiting') this.stage = 'forwarded'
  }

  report(usage: Usage): void {
    const earlier = this.reported
    this.reported = { ...usage }
    if (earlier) for (const type of TOKEN_TYPES) this.reported[type] += earlier[type]
    if (this.stage === 'ended') this.end({ kind: 'reported', usage })
  }

  /** Calls back when the call has settled: at once, unless the bytes are many and compressed. */
  readBytes(bytes: Buffer | undefined, { status, header }: AnswerHead, done: () => void): void {
    this.startReading()
    const meter = new Meter(header)
    if (bytes) meter.write(bytes)
    meter.end((reading) => {
      this.end({ kind: 'answered', succeeded: isSuccess(status), interrupted: false, reading })
      done()
    })
  }

  readStream(source: Readable, { status, header }: AnswerHead, filter?: UsageEventFilter): Readable {
    this.startReading()
    const length = header('content-length')
    const tap = new ResponseTap(source, {
      meter: new Meter(header),
      clock: this.engine.clock,
      length: length === undefined ? undefined : Number(length),
      filter,
      inputIsUnknown: this.inputIsUnknown,
      onEnd: (reading, interrupted) =>
        this.end({ kind: 'answered', succeeded: isSuccess(status), interrupted, reading })
    })
    this.tap = tap
    if (this.isClosed) tap.destroy()
    return tap
  }

  /** The reply is over, or the client has left. Nothing but this event tells of an abort. */
  closed(): void {
    this.isClosed = true
    this.tap?.destroy()
    if (this.stage === 'ended') return
    for (const ticket of this.tickets) ticket.freeSlots()
    if (this.stage === 'reading') return

    const { reply } = this.call
    if (this.stage === 'waiting' && reply.sent) {
      // The handler took the socket for itself, so its answer never passed us.
      const succeeded = isSuccess(reply.statusCode)
      return this.end({ kind: 'answered', succeeded, interrupted: false, reading: NO_READING })
    }
    // For an HTTP/2 client the proxy discards a late answer, so waiting long would gain nothing.
    const answerWillCome = this.stage === 'forwarded' && reply.request.raw.httpVersionMajor < 2
    const leaseMs = Math.max(...this.tickets.map((ticket) => ticket.leaseMs))
    const waitMs = answerWillCome ? Math.max(leaseMs, SLOWEST_ANSWER_MS) : leaseMs
    this.cancelDeadline = this.engine.clock.after(waitMs, () => this.giveUp())
  }

  giveUp(): void {
    if (this.stage === 'reading') this.tap?.cancel()
    else this.end({ kind: 'orphaned' })
  }

  end(ending: Ending): void {
    const { reported } = this
    this.reported = undefined
    this.stage = 'ended'
    this.cancelDeadline?.()
    // A handler's report stands for its own answer. On a proxied call it is of another model call.
    const replacesEnding = reported !== undefined && (!this.isProxied || ending.kind === 'reported')
    for (const ticket of this.tickets) {
      if (!replacesEnding) ticket.settle(ending)
      if (reported) ticket.settle({ kind: 'reported', usage: reported })
    }
    // The proxy may have failed before it took the body.
    if (this.isProxied) this.call.body?.release()
    this.engine.openCalls.delete(this)
  }

  private startReading(): void {
    this.cancelDeadline?.()
    this.cancelDeadline = undefined
    this.stage = 'reading'
    this.engine.openCalls.add(this)
  }
}

function isSuccess(status: number): boolean {
  return status < 300
}
