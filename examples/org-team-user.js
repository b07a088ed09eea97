// Budgets for an org, its teams and their users, with all three identities from a signed token.
import { randomUUID } from 'node:crypto'
import httpProxy from '@fastify/http-proxy'
import jwt from '@fastify/jwt'
import Fastify from 'fastify'
import praxisRateLimit from 'fastify-praxis-rate-limit'
import { serve, upstream } from './serve.js'

const hourly = (capacity) => ({ algorithm: 'sliding_window', window: '1h', capacity })

const app = Fastify()
await app.register(jwt, { secret: process.env.JWT_SECRET ?? randomUUID() })
app.addHook('onRequest', async (request) => {
  await request.jwtVerify()
  request.headers.authorization = `Bearer ${process.env.UPSTREAM_API_KEY}`
})

await app.register(praxisRateLimit, {
  subject: ({ user }) => user.sub,
  attributes: ({ user }) => ({ org: user.org, team: user.team }),
  filters: [
    {
      filter: 'token_rate_limit',
      hierarchy: [
        { level: 'org', identity: { attribute: 'org' }, ...hourly(1000) },
        { level: 'team', identity: { attribute: 'team' }, ...hourly(300) },
        { level: 'user', identity: 'authenticated_subject', ...hourly(200) }
      ],
      rules: [{ name: 'everyone', ...hourly(100_000) }]
    }
  ]
})
await app.register(httpProxy, { upstream, undici: { connections: null } })

await serve(app, `Authorization: Bearer ${app.jwt.sign({ sub: 'user-1', org: 'acme', team: 'search' })}`)
