// A gateway process for fleet tests. Its argument is JSON: `upstream`, `routes` (filters by prefix), `skewMs`.
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import { register } from 'prom-client'
import praxisRateLimit from '../../lib/index.js'

const { upstream, routes, skewMs = 0 } = JSON.parse(process.argv[2])

const RealDate = Date
globalThis.Date = class extends RealDate {
  constructor(...parts) {
    super(...(parts.length > 0 ? parts : [Date.now()]))
  }

  static now() {
    return RealDate.now() + skewMs
  }
}

const app = Fastify()
await app.register(praxisRateLimit, {})
for (const [prefix, filters] of Object.entries(routes)) {
  await app.register(httpProxy, { upstream, prefix, config: { praxis: { filters } } })
}
app.get('/metrics', () => register.metrics())
process.on('disconnect', () => process.exit())
process.send(await app.listen({ host: '127.0.0.1', port: 0 }))
