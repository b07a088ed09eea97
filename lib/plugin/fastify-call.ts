import { context, type Context } from '@opentelemetry/api'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { refusesIncludeUsage, reportsUsageOnRequest } from '../api/body-edits.js'
import type { Endpoint } from '../api/call.js'
import { describeEndpoint, normalizePath } from '../api/endpoint.js'
import type { BodyLimits } from '../config/token-limit.js'
import { andThen } from '../core/answer.js'
import type { Call, Identity, Ticket } from '../core/call.js'
import type { Logger } from '../logger.js'
import type { Engine } from '../engine/engine.js'
import { NO_IDENTITY } from '../core/identity.js'
import type { Answer } from '../ledger/ledger.js'
import { unmeteredKind } from '../token-limit/unmetered.js'
import type { Usage } from '../usage/usage.js'
import { BodyBuffer, type BodySpace } from './body-buffer.js'
import { CallWatch } from './call-watch.js'
import { linkProxy, type ProxiedCall } from './proxy-link.js'
import { RequestBody } from './request-body.js'

/** One plugin instance, as a request needs it. */
export interface Host {
  readonly engine: Engine
  readonly identify: (request: FastifyRequest) => Answer<Identity>
  readonly bodySpace?: BodySpace
}

interface Report {
  readonly group: string
  remaining: number
  headers: Readonly<Record<string, string>>
}

/** A Fastify request and its reply, as the filters see them. */
export class FastifyCall implements Call, ProxiedCall {
  identity = NO_IDENTITY
  body: RequestBody | undefined
  watch: CallWatch | undefined
  precedesAuthentication = false
  hidesUsage = false
  readonly reports: Report[] = []
  /** From hooks that ran before admission. */
  private earlyReports: Usage[] | undefined
  private identifiedBy: Host | undefined
  private knownPath: string | undefined
  private knownEndpoint: Endpoint | undefined
  private traceContext: Context | undefined
  private wantsUsage = false
  private ownHeaders: string[] | undefined
  private isListening = false
  private leaveListener: (() => void) | undefined

  constructor(
    readonly request: FastifyRequest,
    readonly reply: FastifyReply,
    public host: Host
  ) {}

  get id(): string {
    return String(this.request.id)
  }

  get log(): Logger {
    return this.request.log
  }

  get method(): string {
    return this.request.method
  }

  get headers(): Call['headers'] {
    return this.request.headers
  }

  get ip(): string | undefined {
    return this.request.ip
  }

  get path(): string {
    return (this.knownPath ??= normalizePath(this.request.url))
  }

  get endpoint(): Endpoint {
    return (this.knownEndpoint ??= describeEndpoint(this.method, this.path))
  }

  /** `x-model` comes last, or a client could name one model to us and another to the provider. */
  get model(): string | undefined {
    return this.namedModel ?? (this.hidesModel ? undefined : this.firstHeader('x-model')?.trim() || undefined)
  }

  get namedModel(): string | undefined {
    return (this.endpoint.model ?? this.body?.model)?.trim() || undefined
  }

  get runsModel(): boolean {
    return this.endpoint.api !== 'other' || this.body?.kind === 'upload' || unmeteredKind(this) !== undefined
  }

  get hasProxy(): boolean {
    return 'from' in this.reply
  }

  get hidesModel(): boolean {
    return this.endpoint.model === undefined && this.body?.hidesModel === true
  }

  get hasLeft(): boolean {
    const { raw } = this.request
    // For HTTP/2 this is a stand-in that speaks for the stream.
    return (
      raw.socket?.destroyed === true ||
      this.reply.raw.destroyed === true ||
      (raw.httpVersionMajor === 2 && raw.aborted)
    )
  }

  firstHeader(name: string): string | undefined {
    const value = this.headers[name]
    if (typeof value !== 'string') return Array.isArray(value) ? value[0] : undefined
    if (!value.includes(', ')) return value
    // Node joins repeated lines with a comma, which one line may also hold.
    const { rawHeaders } = this.request.raw
    const first =
      rawHeaders[rawHeaders.findIndex((text, index) => index % 2 === 0 && text.toLowerCase() === name) + 1]
    return value.startsWith(`${first}, `) ? first : value
  }

  inTraceContext<T>(work: () => T): T {
    return this.traceContext ? context.with(this.traceContext, work) : work()
  }

  identify(): Answer<void> {
    if (this.identifiedBy === this.host) return
    this.identifiedBy = this.host
    // @fastify/otel keeps the request's context here.
    this.traceContext = (this.request as { opentelemetry?: () => { context?: Context } }).opentelemetry?.()
      .context
    const identity = this.host.identify(this.request)
    if (identity instanceof Promise) return identity.then((found) => void (this.identity = found))
    this.identity = identity
  }

  readBody(limits: BodyLimits): Answer<void> {
    if (this.body) return
    this.listen()
    this.body = new RequestBody(
      this.request,
      this.endpoint.api,
      new BodyBuffer(limits, this.host.engine.clock, this.host.bodySpace)
    )
    return this.body.read()
  }

  readModel(limits: BodyLimits): Answer<void> {
    return andThen(this.readBody(limits), () =>
      this.endpoint.model === undefined ? this.body!.readForm() : undefined
    )
  }

  askForUsage(): void {
    this.wantsUsage = true
  }

  addUsageRequest(destination: string | undefined, staysSigned: () => boolean): boolean {
    const { body, endpoint } = this
    const facts = body?.facts
    if (!this.wantsUsage || !body || (facts && (!facts.stream || facts.includesUsage))) return false
    // A proxy that rewrites the path may be all that makes this a chat call.
    const api =
      endpoint.api === 'other' && destination
        ? describeEndpoint(this.method, normalizePath(destination)).api
        : endpoint.api
    if (!reportsUsageOnRequest(api)) return false
    const isAdded = !refusesIncludeUsage(this.namedModel) && !staysSigned() && body.includeUsage()
    this.hidesUsage = !isAdded
    return isAdded
  }

  reportUsage(usage: Usage): void {
    if (this.watch) this.watch.report(usage)
    else (this.earlyReports ??= []).push(usage)
  }

  dropClientHeaders(names: readonly string[]): void {
    for (const name of names) if (!this.ownHeaders?.includes(name)) delete this.request.raw.headers[name]
  }

  setUpstreamHeader(name: string, value: string): void {
    const { headers } = this.request.raw
    headers[name] = value
    ;(this.ownHeaders ??= []).push(name)
    // The proxy removes every header that the client lists in `connection`.
    if (headers.connection?.toLowerCase().includes(name)) {
      const listed = headers.connection.split(',')
      headers.connection = listed.filter((entry) => entry.trim().toLowerCase() !== name).join(',')
    }
  }

  report(group: string, remaining: number, headers: Report['headers']): void {
    for (const report of this.reports) {
      if (report.group !== group) continue
      if (remaining < report.remaining) Object.assign(report, { remaining, headers })
      return
    }
    this.reports.push({ group, remaining, headers })
  }

  onLeave(listener: () => void): () => void {
    this.listen()
    this.leaveListener = listener
    if (this.hasLeft) queueMicrotask(() => this.leaveListener?.())
    return () => (this.leaveListener = undefined)
  }

  attach(ticket: Ticket): void {
    if (!this.watch) {
      this.listen()
      this.watch = new CallWatch(this, this.host.engine)
      this.earlyReports?.forEach((usage) => this.reportUsage(usage))
      linkProxy(this, this.watch)
    }
    this.watch.tickets.push(ticket)
  }

  /** The request goes no further. */
  turnAway(): void {
    this.body?.release()
    this.watch?.end({ kind: 'turned_away' })
  }

  private listen(): void {
    if (this.isListening) return
    this.isListening = true
    const { raw } = this.reply
    const { socket } = this.request.raw
    // A pipelined reply has no socket until its turn, and gets no `close` if the client leaves before it.
    const isQueued = raw.socket === null
    const onClose = (): void => {
      if (isQueued) {
        raw.off('close', onClose)
        socket.off('close', onClose).setMaxListeners(socket.getMaxListeners() - 1)
      }
      this.leaveListener?.()
      this.watch?.closed()
      // The proxy may be about to send a body whose client has left, and it must not send half.
      if (!this.watch?.isProxied || raw.writableEnded) this.body?.release()
    }
    raw.on('close', onClose)
    if (isQueued) socket.setMaxListeners(socket.getMaxListeners() + 1).on('close', onClose)
  }
}
