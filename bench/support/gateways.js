// The gateways that proxy-rig.js starts. Each loads only what it uses.
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import { REQUESTS, WINDOW_SECONDS } from './filters.js'

/** With `plain` it answers by itself, which leaves the least to hide a limiter's cost. */
function addRoutes(app, { upstream, plain }) {
  if (plain) app.get('/', (_, reply) => void reply.send({ hello: 'world' }))
  else app.register(httpProxy, { upstream })
}

export async function bare(options) {
  const app = Fastify()
  addRoutes(app, options)
  return { app }
}

export async function fastifyRateLimit(options) {
  const app = Fastify()
  await app.register(import('@fastify/rate-limit'), { max: REQUESTS, timeWindow: WINDOW_SECONDS * 1000 })
  addRoutes(app, options)
  return { app }
}

export async function assembledPeer({ upstream }) {
  const { addAssembledPeer } = await import('./assembled-peer.js')
  const app = Fastify()
  return { app, counted: addAssembledPeer(app, upstream) }
}

/** The real SDK with its batching processor. Only the export itself is left out. */
async function startTracing() {
  const { BatchSpanProcessor, NodeTracerProvider } = await import('@opentelemetry/sdk-trace-node')
  const exporter = { export: (_, done) => done({ code: 0 }), shutdown: async () => {} }
  new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] }).register()
}

export async function limited({ filters, logs, traces, attributes, ...options }) {
  const { register } = await import('prom-client')
  const { devNull } = await import('node:os')
  if (traces) await startTracing()
  const app = Fastify({ logger: logs && { file: devNull } })
  await app.register(import('../../dist/lib/index.js'), {
    filters,
    subject: (request) => request.headers['x-user'],
    ...(attributes && { attributes: () => attributes })
  })
  addRoutes(app, options)

  async function reconciledTokens() {
    const { values } = await register.getSingleMetric('praxis_trl_tokens_reconciled_total').get()
    // The levels of a hierarchy count the same tokens again.
    const ruleNames = new Set(filters.flatMap(({ rules = [] }) => rules.map(({ name }) => name)))
    return values.reduce((total, { labels, value }) => total + (ruleNames.has(labels.rule) ? value : 0), 0)
  }
  return { app, counted: reconciledTokens }
}
