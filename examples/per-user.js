// A token budget for each user, behind @fastify/jwt.
import { randomUUID } from 'node:crypto'
import httpProxy from '@fastify/http-proxy'
import jwt from '@fastify/jwt'
import Fastify from 'fastify'
import praxisRateLimit from 'fastify-praxis-rate-limit'
import { serve, upstream } from './serve.js'

const app = Fastify()
await app.register(jwt, { secret: process.env.JWT_SECRET ?? randomUUID() })

await app.register(praxisRateLimit, {
  subject: (request) => request.user.sub,
  filters: [
    {
      filter: 'token_rate_limit',
      key: 'authenticated_subject',
      rules: [{ name: 'per-user', algorithm: 'sliding_window', window: '1h', capacity: 200 }]
    }
  ]
})

await app.register(httpProxy, {
  upstream,
  undici: { connections: null },
  preHandler: async (request) => void (await request.jwtVerify()),
  replyOptions: {
    // The provider gets its own key, never the caller's token.
    rewriteRequestHeaders: (request, headers) => ({
      ...headers,
      authorization: `Bearer ${process.env.UPSTREAM_API_KEY}`
    })
  }
})

await serve(app, `Authorization: Bearer ${app.jwt.sign({ sub: 'user-1' })}`)
