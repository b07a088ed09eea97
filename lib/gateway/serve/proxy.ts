import { STATUS_CODES, type IncomingHttpHeaders } from 'node:http'
import httpProxy, { type FastifyHttpProxyOptions } from '@fastify/http-proxy'
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { existingCall } from '../../plugin/run-filters.js'
import { errorBody, type Exchange } from './exchange.js'
import type { UpstreamClients } from './upstream-clients.js'

export const NO_ROUTE = 'no Route matched with those values'
export const NO_SERVICE = 'no Service found with those values'

type ReplyOptions = NonNullable<FastifyHttpProxyOptions['replyOptions']>
type ProxyReply = FastifyReply & { fromParameters(url: string): { options: ReplyOptions } }

export function sendError(reply: FastifyReply, status: number, message: string): void {
  reply.code(status).type('application/json; charset=utf-8').send(errorBody(reply.request, message))
}

/** Fastify's own handlers would quote the URL, which may hold a key. */
export function handleError(error: FastifyError, request: FastifyRequest, reply: FastifyReply): void {
  const status = error.statusCode ?? 500
  if (status === 400) return sendError(reply, status, 'Bad request')
  if (status > 400 && status < 500) return sendError(reply, status, STATUS_CODES[status] ?? 'Refused')
  if (error.code?.startsWith('UND_ERR_') || error.code === 'ECONNRESET' || error.name === 'HTTPParserError') {
    // An answer that broke before its first byte has left its headers behind. Early Fastify 5 clears only its own copy.
    if (!reply.raw.headersSent) reply.raw.removeHeader('content-encoding')
    return sendUpstreamFailure(reply.removeHeader('content-encoding'), error)
  }
  if (!reply.raw.destroyed) request.log.error({ err: error }, 'the request failed')
  sendError(reply, 500, 'An unexpected error occurred')
}

function sendUpstreamFailure(reply: FastifyReply, error: Error): void {
  const { code = '' } = (error.cause ?? error) as NodeJS.ErrnoException
  // The rest of an upload stays unread, so the connection cannot carry another request.
  if (!reply.request.raw.complete) reply.header('connection', 'close')
  if (/TIME(D?)OUT/.test(code)) sendError(reply, 504, 'The upstream server is timing out')
  else sendError(reply, 502, 'An invalid response was received from the upstream server')
}

/** One catch-all proxy. `admit` opens each request's exchange, which says where it goes. */
export function registerProxy(
  app: FastifyInstance,
  clients: UpstreamClients,
  admit: (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void
): void {
  const exchangeOf = (request: unknown): Exchange => existingCall(request as FastifyRequest) as Exchange
  const replyOptions: ReplyOptions = {
    getUpstream(request) {
      return clients.originOf(exchangeOf(request).route.service!.upstream)
    },
    rewriteRequestHeaders: (request, headers) => addForwarding(exchangeOf(request), headers),
    rewriteHeaders(headers, request) {
      exchangeOf(request).editResponse?.(headers)
      return sendable(headers)
    },
    onError: (reply, { error }) => sendUpstreamFailure(reply as FastifyReply, error)
  }
  /** Ours, with the proxy's own care for invalid response headers. */
  let proxyOptions: ReplyOptions | undefined

  function forward(request: FastifyRequest, reply: FastifyReply, fail: (error: Error) => void): void {
    admit(request, reply, (error) => {
      if (error) return fail(error)
      try {
        reply.from(
          exchangeOf(request).upstreamPath,
          (proxyOptions ??= (reply as ProxyReply).fromParameters('/').options)
        )
      } catch (invalidPath) {
        fail(invalidPath as Error)
      }
    })
  }

  app.register(httpProxy, {
    upstream: '',
    undici: clients as unknown as FastifyHttpProxyOptions['undici'],
    httpMethods: app.supportedMethods,
    // Without this the proxy repeats a GET that was answered with 503.
    retryMethods: [],
    disableRequestLogging: true,
    internalRewriteLocationHeader: false,
    replyOptions,
    // The proxy's own handler would parse the URL three times more, to work out a path that we already have.
    preHandler: forward as unknown as FastifyHttpProxyOptions['preHandler']
  })
}

function sendable(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  // Trailers are not passed on, and Node throws if a response that is not chunked announces them.
  if (headers.trailer !== undefined) delete headers.trailer
  if (headers['content-disposition'] === undefined) return headers
  // Node garbles a file name outside ASCII when the length comes before it.
  return { 'content-disposition': undefined, ...headers }
}

function addForwarding(exchange: Exchange, headers: IncomingHttpHeaders): IncomingHttpHeaders {
  headers.host = exchange.upstreamHost
  // Node has already told the client to go on, and undici refuses this header.
  headers.expect = undefined
  if (!exchange.route.announcesClient) return headers

  const { request, strippedPrefix } = exchange
  const { remoteAddress, localPort } = request.socket
  const earlierHops = headers['x-forwarded-for'] as string | undefined
  headers['x-forwarded-for'] = earlierHops ? `${earlierHops}, ${remoteAddress}` : remoteAddress
  headers['x-real-ip'] = request.ip
  headers['x-forwarded-proto'] = request.protocol
  headers['x-forwarded-host'] = request.hostname
  headers['x-forwarded-port'] = localPort?.toString()
  headers['x-forwarded-path'] = exchange.routedPath
  headers['x-forwarded-prefix'] = strippedPrefix.length > 1 ? strippedPrefix : undefined
  headers.via = `${headers.via ? `${headers.via}, ` : ''}${request.raw.httpVersion} praxis-gateway`
  return headers
}
