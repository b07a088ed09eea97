import { AsyncResource } from 'node:async_hooks'
import { Readable } from 'node:stream'
import { errors, type Dispatcher } from 'undici'
import { join } from '../../plugin/pieces.js'

type Controller = Dispatcher.DispatchController
type Headers = Dispatcher.ResponseData['headers']

/** What the proxy uses of an answer. */
interface Answer {
  readonly statusCode: number
  readonly headers: Headers
  readonly body: Readable
}

export type OnAnswer = (error: Error | null, answer?: Answer) => void

class AnswerBody extends Readable {
  constructor(private readonly controller: Controller) {
    super()
  }

  receive(chunk: Buffer): void {
    if (!this.push(chunk)) this.controller.pause()
  }

  override _read(): void {
    this.controller.resume()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.readableEnded) this.controller.abort(error ?? new errors.RequestAbortedError())
    done(error)
  }
}

/**
 * Receives one answer. undici's own `request` sends each event of a stream through a `Readable`, which costs
 * more than counting it, so here the events of one read of the socket go on as one chunk.
 */
export class UpstreamCall extends AsyncResource implements Dispatcher.DispatchHandler {
  private body: AnswerBody | undefined
  private chunks: Buffer[] = []

  constructor(private readonly onAnswer: OnAnswer) {
    super('PRAXIS_UPSTREAM_CALL')
  }

  /** undici requires it. */
  onRequestStart(): void {}

  onResponseStart(controller: Controller, statusCode: number, headers: Headers): void {
    if (statusCode < 200) return
    const body = new AnswerBody(controller)
    // The socket's own context is that of whichever request opened it.
    this.runInAsyncScope(this.onAnswer, null, null, { statusCode, headers, body })
    // Only now, so that a throw above comes back as a failed call.
    this.body = body
  }

  onResponseData(_controller: Controller, chunk: Buffer): void {
    if (this.chunks.push(chunk) === 1) process.nextTick(this.flush)
  }

  onResponseEnd(): void {
    this.flush()
    this.runInAsyncScope(() => this.body!.push(null))
  }

  onResponseError(_controller: Controller, error: Error): void {
    // After any chunks, and not while undici is in the middle of the queue that a repeated call would enter.
    this.runInAsyncScope(() => process.nextTick(() => this.fail(error)))
  }

  private fail(error: Error): void {
    if (this.body) this.body.on('error', () => {}).destroy(error)
    else this.onAnswer(error)
  }

  private readonly flush = (): void => {
    const { chunks } = this
    if (chunks.length === 0) return
    this.chunks = []
    this.body!.receive(join(chunks))
  }
}
