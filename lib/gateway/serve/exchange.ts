import type { IncomingHttpHeaders } from 'node:http'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { Endpoint } from '../../api/call.js'
import { describeEndpoint, normalizePath } from '../../api/endpoint.js'
import type { Rejection } from '../../core/call.js'
import { FastifyCall, type Host } from '../../plugin/fastify-call.js'
import { CALL } from '../../plugin/run-filters.js'
import type { Consumer, Route } from '../description.js'
import { joinPath, restOfPath } from './request-path.js'
import type { RouteMatch } from './route-table.js'

/** A request on its way through the gateway. */
export class Exchange extends FastifyCall {
  readonly route: Route
  /** The part of the client's path that the upstream does not get. */
  readonly strippedPrefix: string
  readonly upstreamPath: string
  /** Without it, the upstream's own name. */
  upstreamHost: string | undefined
  consumer: Consumer | undefined
  /** Tells a consumer's keys apart without holding one. */
  credentialDigest: string | undefined
  /** The value of the SDK's header that named the consumer, which need not be looked up again to be hidden. */
  acceptedKeyLine: string | undefined
  /** Whether the upstream may see the consumer's key. */
  passesKeyOn = false
  /** The headers that were removed because they held a consumer's key. */
  readonly hiddenHeaders: string[] = []
  editResponse: ((headers: IncomingHttpHeaders) => void) | undefined
  private readonly matchedPath: string
  private upstreamEndpoint: Endpoint | undefined

  constructor(
    request: FastifyRequest,
    reply: FastifyReply,
    host: Host,
    /** The path as the router read it. */
    readonly routedPath: string,
    { route, length }: RouteMatch
  ) {
    super(request, reply, host)
    ;(request as { [CALL]?: FastifyCall })[CALL] = this
    this.route = route
    this.strippedPrefix = route.stripsPath ? routedPath.slice(0, length) : ''
    const rest = restOfPath(routedPath, this.strippedPrefix.length)
    this.upstreamPath = joinPath(route.service?.path ?? '/', rest, routedPath)
    this.matchedPath = this.strippedPrefix ? joinPath(this.strippedPrefix, rest, routedPath) : routedPath
    this.upstreamHost = route.preservesHost ? request.headers.host : route.service?.upstream.hostHeader
  }

  /**
   * Rules match the client's path. A stripped prefix counts as a whole segment: `/aiv1/chat` reaches the same
   * upstream path as `/ai/v1/chat`, so it must meet the same rule.
   */
  override get path(): string {
    return normalizePath(this.matchedPath)
  }

  /** What a call does, and so what it costs, depends on the path that the provider gets. */
  override get endpoint(): Endpoint {
    return (this.upstreamEndpoint ??= describeEndpoint(this.method, normalizePath(this.upstreamPath)))
  }

  /** A refusal of the gateway's own, in Kong's shape. */
  refusal(status: number, message: string, headers?: Rejection['headers']): Rejection {
    return { status, message, headers, body: errorBody(this.request, message) }
  }
}

export function errorBody(request: FastifyRequest, message: string): string {
  return JSON.stringify({ message, request_id: request.id })
}

/** Node writes a header's characters as single bytes, so other text has to be given as its UTF-8 bytes. */
export function headerValue(text: string): string {
  return Buffer.from(text).toString('latin1')
}
