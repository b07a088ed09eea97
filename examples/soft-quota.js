// Tells the upstream when a tenant nears or passes its budget, and refuses nothing.
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import praxisRateLimit from 'fastify-praxis-rate-limit'
import { serve, upstream } from './serve.js'

const app = Fastify()

await app.register(praxisRateLimit, {
  filters: [
    {
      filter: 'token_rate_limit',
      key: { header: 'x-tenant' },
      rules: [
        {
          name: 'fair-use',
          algorithm: 'sliding_window',
          window: '1h',
          capacity: 200,
          tiers: [{ capacity: 160, action: { type: 'inject', headers: { 'x-pressure': 'high' } } }],
          enforcement: 'soft',
          over_quota: { headers: { 'x-over-budget': 'yes' }, include_used: true }
        }
      ]
    }
  ]
})

await app.register(httpProxy, {
  upstream,
  undici: { connections: null },
  replyOptions: {
    rewriteRequestHeaders(request, headers) {
      console.log(
        `to the upstream: x-pressure=${headers['x-pressure']} x-over-budget=${headers['x-over-budget']}`
      )
      return headers
    }
  }
})

await serve(app, 'X-Tenant: acme')
