import type { FastifyReply, FastifyRequest } from 'fastify'
import { errorResponse } from '../api/error-body.js'
import type { Filter, Rejection } from '../core/call.js'
import { FastifyCall, type Host } from './fastify-call.js'

export const CALL = Symbol('praxis.call')

type Carrier = { [CALL]?: FastifyCall | null }

export function existingCall(request: FastifyRequest): FastifyCall | undefined {
  return (request as Carrier)[CALL] ?? undefined
}

export function callOf(request: FastifyRequest, reply: FastifyReply, host: Host): FastifyCall {
  const call = ((request as Carrier)[CALL] ??= new FastifyCall(request, reply, host))
  call.host = host
  return call
}

/** Runs filters in order, as a Fastify hook: `done` is called unless one of them answers the request. */
export function runFilters(
  filters: readonly Pick<Filter, 'admit'>[],
  call: FastifyCall,
  done: (error?: Error) => void,
  from = 0
): void {
  for (let index = from; index < filters.length; index++) {
    let answer
    try {
      answer = filters[index]!.admit(call)
    } catch (error) {
      return fail(call, error, done)
    }
    if (answer instanceof Promise) {
      answer.then(
        (rejection) => {
          if (call.hasLeft) drop(call)
          else if (rejection) reject(call, rejection)
          else runFilters(filters, call, done, index + 1)
        },
        (error) => fail(call, error, done)
      )
      return
    }
    if (answer) return reject(call, answer)
  }
  // Nobody would get the answer, so nobody should pay for it.
  if (call.watch && (call.hasLeft || call.reply.sent)) drop(call)
  else done()
}

function drop(call: FastifyCall): void {
  call.turnAway()
  call.reply.hijack()
}

function fail(call: FastifyCall, error: unknown, done: (error: Error) => void): void {
  call.turnAway()
  // Without an error, `done` would let the request through.
  done(error instanceof Error ? error : new Error('A rate limit callback failed', { cause: error }))
}

function reject(call: FastifyCall, rejection: Rejection): void {
  call.turnAway()
  const { status, message, retryAfterSeconds, isFinal = false } = rejection
  const { reply } = call
  const { body, headers } =
    rejection.body === undefined
      ? errorResponse(call.endpoint.api, { status, message, quota: isFinal, retryAfterSeconds })
      : { body: rejection.body, headers: {} }
  reply
    .code(status)
    .type('application/json; charset=utf-8')
    .headers({ ...headers, ...rejection.headers })
  if (retryAfterSeconds !== undefined) reply.header('retry-after', String(retryAfterSeconds))
  if (isFinal) reply.header('x-should-retry', 'false')
  reply.send(body)
}
