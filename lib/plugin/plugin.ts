import type { FastifyInstance, FastifyPluginAsync } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { pluginOptions } from '../../schemas/options.js'
import { Place } from '../config/place.js'
import { validate } from '../config/validate.js'
import type { Host } from './fastify-call.js'
import { createHost } from './host.js'
import type { PraxisRateLimitOptions } from './options.js'
import { hookRoutes } from './route-hooks.js'
import { RoutePlans } from './route-plans.js'

/** Scopes inherit decorators, so this gives the innermost plugin instance. */
const HOST = Symbol('praxis.host')

async function plugin(app: FastifyInstance, options: PraxisRateLimitOptions): Promise<void> {
  const place = new Place('plugin options')
  if (Object.hasOwn(app, HOST))
    place.fault('the plugin is registered twice in one scope; list all its filters in one call')
  validate(pluginOptions, { ...options }, place)
  if (place.hasOwnFault || !place.at('registry').isSound || !place.at('clock').isSound) place.throwFaults()

  const host = createHost(app, options)
  app.decorate(HOST, host)
  const plans = new RoutePlans(host.engine, options)
  await plans.compileInherited(
    Array.isArray(options.filters) ? options.filters : [],
    app.prefix,
    place.at('filters')
  )
  place.throwFaults()
  hookRoutes(app, host, plans, (scope) => (scope as { [HOST]?: Host })[HOST] === host)
}

/**
 * Limits the requests and LLM tokens of every route in its scope.
 *
 * @example
 * await app.register(praxisRateLimit, {
 *   filters: [{ filter: 'rate_limit', mode: 'per_ip', rate: 100, burst: 200 }]
 * })
 */
export const praxisRateLimit: FastifyPluginAsync<PraxisRateLimitOptions> = fastifyPlugin(plugin, {
  fastify: '5.x',
  name: 'fastify-praxis-rate-limit'
})
