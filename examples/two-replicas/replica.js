// One replica of a gateway. Run as many as you like: they share their budgets through Valkey.
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import praxisRateLimit from 'fastify-praxis-rate-limit'

const app = Fastify({ logger: { level: 'warn' } })

await app.register(praxisRateLimit, {
  // A real gateway takes this from its authentication.
  subject: (request) => request.headers['x-user'],
  filters: [
    {
      filter: 'token_rate_limit',
      backend: { kind: 'valkey', url: '${VALKEY_URL}', operation_timeout: '5s' },
      key: 'authenticated_subject',
      rules: [
        { name: 'hourly', algorithm: 'sliding_window', window: '1h', capacity: 1000, reserved_tokens: 300 }
      ]
    }
  ]
})
await app.register(httpProxy, { upstream: process.env.UPSTREAM_URL, undici: { connections: null } })

console.log(await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 0) }))
// Closing waits for the settlements that are on their way to the store.
process.once('SIGTERM', () => app.close())
