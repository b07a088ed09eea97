import type { FastifyInstance } from 'fastify'
import type { Registry } from 'prom-client'
import { systemClock } from '../clock.js'
import type { PraxisControl } from '../control/control.js'
import { Metrics } from '../telemetry/metrics.js'
import { guard, type AccessOptions } from './access.js'
import { Activity } from './activity.js'
import { addApi } from './api.js'
import { addPage } from './page-routes.js'

export interface PraxisAdminOptions extends AccessOptions {
  /** Whose budgets to serve. The default is `app.praxis`. */
  praxis?: PraxisControl | undefined
  /** Where the charts' counters are. The default is the registry of `praxis`. */
  registry?: Registry | undefined
}

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff'
}

/**
 * Serves `app.praxis` over HTTP, with a page of live charts and a key look-up.
 *
 * @example
 * await app.register(praxisAdmin, { prefix: '/admin', token: process.env.ADMIN_TOKEN })
 */
export async function praxisAdmin(app: FastifyInstance, options: PraxisAdminOptions): Promise<void> {
  const admitOperators = guard(options)
  const praxis = options.praxis ?? app.praxis
  if (!praxis) {
    throw new TypeError('The admin API needs "praxis", or fastify-praxis-rate-limit registered before it')
  }
  const activity = new Activity(
    () => praxis.rules(),
    Metrics.of(options.registry ?? praxis.registry),
    systemClock
  )
  app.addHook('onClose', () => activity.close())
  app.addHook('onRequest', (_request, reply, done) => {
    reply.headers(HEADERS)
    done()
  })

  await addPage(app)
  await app.register(
    (api, _options, done) => {
      addApi(api.addHook('onRequest', admitOperators), praxis, activity)
      done()
    },
    { prefix: '/api' }
  )
}
