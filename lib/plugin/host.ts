import type { FastifyInstance, FastifyRequest } from 'fastify'
import { PraxisControl } from '../control/control.js'
import { Engine } from '../engine/engine.js'
import { NO_IDENTITY, toIdentity } from '../core/identity.js'
import type { HostClient } from '../engine/ledgers.js'
import { toUsage } from '../usage/normalize.js'
import type { FastifyCall, Host } from './fastify-call.js'
import { onSend } from './on-send.js'
import type { PraxisRateLimitOptions, PraxisRequest } from './options.js'
import { CALL, existingCall } from './run-filters.js'

/**
 * Gives a Fastify instance an engine, with all that its calls need after admission.
 * The caller chooses each request's filters and passes them to `runFilters`.
 */
export function createHost(app: FastifyInstance, options: Omit<PraxisRateLimitOptions, 'filters'>): Host {
  const { onUsage } = options
  const engine = new Engine({
    log: app.log,
    registry: options.registry,
    clock: options.clock,
    hostClient: options.redis ?? appClient(app),
    onUsage: onUsage && ((record, call) => onUsage(record, (call as FastifyCall).request))
  })
  app.addHook('onClose', () => engine.close())
  app.decorate('praxis', new PraxisControl(engine))

  // An instance in an enclosing scope has done this for both.
  if (!app.hasRequestDecorator('praxis')) {
    app.decorateRequest(CALL, null)
    app.decorateRequest('praxis', { getter: requestApi })
    app.addHook('onSend', onSend)
  }
  return { engine, identify: identifier(options) }
}

function appClient(app: FastifyInstance): HostClient | undefined {
  const { redis } = app as { redis?: Partial<HostClient> }
  // With only named clients, @fastify/redis leaves a plain object here.
  return typeof redis?.duplicate === 'function' ? (redis as HostClient) : undefined
}

function identifier({ subject, attributes }: PraxisRateLimitOptions): Host['identify'] {
  if (!subject && !attributes) return () => NO_IDENTITY
  return (request) => {
    const foundSubject = subject?.(request)
    // One after the other: the first may verify a token that the second reads.
    if (isThenable(foundSubject)) {
      return Promise.resolve(foundSubject).then(async (found) =>
        toIdentity(found, await attributes?.(request))
      )
    }
    const foundAttributes = attributes?.(request)
    if (!isThenable(foundAttributes)) return toIdentity(foundSubject, foundAttributes)
    return Promise.resolve(foundAttributes).then((found) => toIdentity(foundSubject, found))
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function'
}

function requestApi(this: FastifyRequest): PraxisRequest {
  return {
    reportUsage: (reported) => {
      const usage = toUsage(reported)
      if (!usage) {
        throw new TypeError(
          "reportUsage needs token counts that are not negative: { input, cached_input, cache_write, output, reasoning }, or a provider's usage object"
        )
      }
      existingCall(this)?.reportUsage(usage)
    }
  }
}
