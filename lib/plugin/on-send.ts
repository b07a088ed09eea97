import { Readable } from 'node:stream'
import type { ReadableStream } from 'node:stream/web'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { AnswerHead, CallWatch } from './call-watch.js'
import type { FastifyCall } from './fastify-call.js'
import { existingCall } from './run-filters.js'

type Done = (error: null, payload: unknown) => void

/** Sets our headers, now that the upstream's cannot overwrite them, and meters what a plain handler sends. */
export function onSend(request: FastifyRequest, reply: FastifyReply, payload: unknown, done: Done): void {
  const call = existingCall(request)
  if (!call) return done(null, payload)
  if (isResponse(payload)) return sendResponse(call, payload, done)
  for (const { headers } of call.reports) reply.headers(headers)

  const { watch } = call
  if (!watch?.expectsPayload) return done(null, payload)
  meter(watch, payload, { status: reply.statusCode, header: (name) => reply.getHeader(name) }, done)
}

function meter(watch: CallWatch, payload: unknown, head: AnswerHead, done: Done): void {
  const stream = toNodeStream(payload)
  if (stream) {
    const tap = watch.readStream(stream, head)
    return done(null, tap.destroyed ? null : tap)
  }
  const bytes =
    typeof payload === 'string' ? Buffer.from(payload) : Buffer.isBuffer(payload) ? payload : undefined
  watch.readBytes(bytes, head, () => done(null, payload))
}

/** Fastify applies the status and headers of a `Response` after this hook, so ours must go inside it. */
function sendResponse({ reports, watch }: FastifyCall, response: Response, done: Done): void {
  if (response.bodyUsed) return done(null, response)
  const { status } = response
  const headers = new Headers(response.headers)
  for (const report of reports) {
    for (const [name, value] of Object.entries(report.headers)) headers.set(name, value)
  }
  // `fetch` decodes a body but leaves the headers that describe the encoded one.
  if (response.url !== '' && headers.has('content-encoding')) {
    headers.delete('content-encoding')
    headers.delete('content-length')
  }
  if (!watch?.expectsPayload) return done(null, new Response(response.body, { status, headers }))
  meter(watch, response.body, { status, header: (name) => headers.get(name) ?? undefined }, (_, body) => {
    done(null, new Response(body instanceof Readable ? Readable.toWeb(body) : null, { status, headers }))
  })
}

function isResponse(payload: unknown): payload is Response {
  return (
    (payload as { [Symbol.toStringTag]?: string } | null | undefined)?.[Symbol.toStringTag] === 'Response'
  )
}

/** Tells streams apart as Fastify does. */
function toNodeStream(payload: unknown): Readable | undefined {
  if (typeof payload !== 'object' || payload === null) return undefined
  if ('pipe' in payload)
    return 'read' in payload ? (payload as Readable) : new Readable().wrap(payload as Readable)
  return 'getReader' in payload ? Readable.fromWeb(payload as ReadableStream) : undefined
}
