/** Steps into `reply.from`, through its own options, to see the upstream exchange as it really goes. */
import type { IncomingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { UsageEventFilter } from '../usage/usage-event-filter.js'
import type { CallWatch } from './call-watch.js'
import { codingOf, readableEncodings } from './encodings.js'
import { join, lengthOf } from './pieces.js'
import type { RequestBody } from './request-body.js'

interface UpstreamResponse {
  readonly statusCode: number
  readonly headers: IncomingHttpHeaders
  readonly stream: Readable
}

/** The options of `@fastify/reply-from` that we use. */
interface FromOptions {
  body?: unknown
  contentType?: string
  rewriteRequestHeaders?: (request: FastifyRequest, headers: IncomingHttpHeaders) => IncomingHttpHeaders
  onResponse?: (request: FastifyRequest, reply: FastifyReply, response: UpstreamResponse) => void
  onError?: (reply: FastifyReply, failure: { error: Error }) => void
}

type From = (this: FastifyReply, source?: string, options?: FromOptions) => FastifyReply

export interface ProxiedCall {
  readonly request: FastifyRequest
  readonly reply: FastifyReply
  readonly body: RequestBody | undefined
  /** Edits the request to ask for usage where it should, and says whether it did. */
  addUsageRequest(destination: string | undefined, staysSigned: () => boolean): boolean
}

/** Up to this size one buffer is cheaper than a stream. The proxy keeps it until the answer has ended. */
const SMALL_BODY_BYTES = 16 * 1024

/** Failures that can come after the upstream has had the request, and so may be billed. */
const AFTER_SENDING =
  /TIMEOUT|TIMEDOUT|RESET|SOCKET|EPIPE|^HPE_|HTTPParser|HTTP2_S\w+_ERROR|PREMATURE|OVERFLOW|BAD_GATEWAY/

export function linkProxy(call: ProxiedCall, watch: CallWatch): void {
  const reply = call.reply as unknown as { from?: From }
  const { from } = reply
  if (typeof from !== 'function') return
  // Named first: V8 puts a function literal that is assigned to a property in its old generation, and from
  // there it would keep the whole request alive until a full garbage collection.
  const watchedFrom: From = function (source, options = {}) {
    watch.forwarded()
    try {
      return from.call(this, source, watchedOptions(call, watch, source, options))
    } catch (error) {
      watch.end({ kind: 'never_reached' })
      throw error
    }
  }
  reply.from = watchedFrom
}

function watchedOptions(
  call: ProxiedCall,
  watch: CallWatch,
  destination: string | undefined,
  theirs: FromOptions
): FromOptions {
  const { request, body } = call
  const sendsOurBody = theirs.body === undefined
  const addedUsage = sendsOurBody && call.addUsageRequest(destination, () => staysSigned(call, theirs))
  const pieces = sendsOurBody ? body?.unsent : undefined
  const length = pieces && lengthOf(pieces)

  // Not a spread: V8 gives one that gains properties a new shape every time, and each read of it is then slow.
  const options: FromOptions = Object.assign({}, theirs)
  options.rewriteRequestHeaders = requestHeaderRewriter(theirs, length, addedUsage)
  options.onResponse = responseReader(watch, theirs, addedUsage)
  options.onError = errorReader(watch, theirs)
  const contentType = request.headers['content-type']
  if (length && length <= SMALL_BODY_BYTES && contentType) {
    // Given with a type, a buffer is sent as it is; without one it would be turned into JSON.
    options.body = join(pieces)
    options.contentType = contentType
    body!.release()
  }
  return options
}

/** A signature protects nothing once the provider is given a key instead. */
function staysSigned({ request, body }: ProxiedCall, { rewriteRequestHeaders }: FromOptions): boolean {
  if (!body?.isSigned) return false
  const sent = rewriteRequestHeaders?.(request, { ...request.headers }) ?? request.headers
  return (
    sent.authorization === request.headers.authorization &&
    !Object.keys(sent).some((name) => /api-key$/i.test(name))
  )
}

function requestHeaderRewriter(
  { rewriteRequestHeaders }: FromOptions,
  length: number | undefined,
  addedUsage: boolean
): FromOptions['rewriteRequestHeaders'] {
  const amend = (headers: IncomingHttpHeaders): IncomingHttpHeaders => {
    // The proxy drops the length of any stream but the original.
    if (length !== undefined) headers['content-length'] = String(length)
    const accepted = headers['accept-encoding']
    if (addedUsage) headers['accept-encoding'] = 'identity'
    else if (accepted !== undefined) headers['accept-encoding'] = readableEncodings(String(accepted))
    return headers
  }
  // Before theirs, which may sign the headers, and after it, as it may copy the client's again.
  return (request, headers) => {
    const rewritten = rewriteRequestHeaders ? rewriteRequestHeaders(request, amend(headers)) : headers
    // Any other object may be one that they keep.
    return amend(rewritten === headers ? headers : { ...rewritten })
  }
}

function responseReader(
  watch: CallWatch,
  { onResponse }: FromOptions,
  addedUsage: boolean
): FromOptions['onResponse'] {
  return (request, reply, response) => {
    const { statusCode: status, headers, stream } = response
    const head = { status, header: (name: string) => headers[name] }
    const hidesUsageEvent =
      addedUsage &&
      /event-stream/i.test(headers['content-type'] ?? '') &&
      !codingOf(headers['content-encoding'])

    const sendStream = (): void => {
      const tap = watch.readStream(stream, head, hidesUsageEvent ? new UsageEventFilter() : undefined)
      if (hidesUsageEvent) reply.removeHeader('content-length')
      if (onResponse) onResponse(request, reply, { ...response, stream: tap })
      else if (!tap.destroyed) reply.send(tap)
    }

    const length = Number(headers['content-length'])
    if (
      onResponse ||
      hidesUsageEvent ||
      !(length > 0 && length <= SMALL_BODY_BYTES) ||
      !headers['content-type'] ||
      // With a buffer, Node refuses a file name outside ASCII.
      headers['content-disposition']
    ) {
      return sendStream()
    }
    // A small body has usually come in the same packet as its headers, and is there a tick later.
    process.nextTick(() => {
      if (stream.readableLength !== length) return sendStream()
      const bytes = stream.read(length) as Buffer
      // With a reader, it ends a turn sooner.
      stream.on('error', () => {}).on('data', () => {})
      // The answers of one turn go out together, which costs less than one between each two reads.
      setImmediate(() => watch.readBytes(bytes, head, () => void reply.send(bytes)))
    })
  }
}

function errorReader(watch: CallWatch, { onError }: FromOptions): FromOptions['onError'] {
  return (reply, failure) => {
    const hadRequest = reply.request.raw.complete !== false && mayHaveReached(failure.error)
    watch.end({ kind: hadRequest ? 'unanswered' : 'never_reached' })
    if (onError) onError(reply, failure)
    else reply.send(failure.error)
  }
}

function mayHaveReached(error: Error): boolean {
  const { code, name, syscall, message } = (error.cause ?? error) as NodeJS.ErrnoException
  const whileConnecting =
    code === 'UND_ERR_CONNECT_TIMEOUT' || syscall === 'connect' || /before secure TLS/.test(message)
  return !whileConnecting && AFTER_SENDING.test(code ?? name)
}
