// A user's own app with the plugin and the proxy. It takes its filters and upstreams from a gateway file, once.
import { readFileSync } from 'node:fs'
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import { register } from 'prom-client'
import praxisAdmin from '../../dist/lib/admin/index.js'
import praxisRateLimit from '../../dist/lib/index.js'

const { services, plugins } = JSON.parse(readFileSync(process.argv[2], 'utf8'))

const app = Fastify({ logger: true })
app.setErrorHandler((error, request, reply) => {
  if (!/^(FST_REPLY_FROM_|UND_ERR_|ECONN)/.test(error.code) && !reply.raw.destroyed) request.log.error(error)
  reply.code(error.statusCode === 504 ? 504 : 502).send()
})
await app.register(praxisRateLimit, {
  filters: plugins.filter(({ config }) => config).map(({ name, config }) => ({ filter: name, ...config })),
  subject: (request) => request.headers.apikey.replace(/-key$/, ''),
  onUsage: (record) => app.log.info({ record })
})
for (const { name, url, read_timeout: headersTimeout } of services)
  await app.register(httpProxy, {
    prefix: `/${name}`,
    upstream: url,
    logLevel: 'warn',
    undici: { headersTimeout }
  })

const admin = Fastify()
admin.get('/metrics', () => register.metrics())
await admin.register(praxisAdmin, { praxis: app.praxis, token: process.env.PRAXIS_ADMIN_TOKEN })

await app.listen({ port: 0, host: '127.0.0.1', backlog: 4096 })
app.log.info(`Metrics and health listening at ${await admin.listen({ port: 0, host: '127.0.0.1' })}`)
process.once('SIGTERM', () => Promise.all([app.close(), admin.close()]))
