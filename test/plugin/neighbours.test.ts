import { AsyncLocalStorage } from 'node:async_hooks'
import { gunzipSync, gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import cors from '@fastify/cors'
import t from 'tap'
import { openaiChat, openaiChatStream } from '../support/provider-fixtures.js'
import { send, sends, startProxy, tokenFilter } from '../support/proxy.js'

const texts = Array(300).fill(' tide')

for (const order of ['before', 'after']) {
  for (const proxyPayloads of [true, false]) {
    const setting = `registered ${order} us, proxyPayloads: ${proxyPayloads}`

    t.test(`@fastify/compress ${setting}`, async (t) => {
      const { post, upstream, records } = await startProxy(t, {
        filters: [tokenFilter({ estimation: { strategy: 'max_tokens' } })],
        proxy: { proxyPayloads },
        async [order](app) {
          await app.register(compress)
        },
        async after(app) {
          if (order === 'after') await app.register(compress)
          app.post('/plain', async () => JSON.parse(openaiChat({ texts }).chunks[0]))
        }
      })
      const headers = { 'accept-encoding': 'gzip' }
      const answer = openaiChat({ texts })
      const [json] = answer.chunks
      for (const handle of [
        sends(answer),
        sends({ headers: { ...answer.headers, 'content-encoding': 'gzip' }, chunks: [gzipSync(json)] })
      ]) {
        upstream.handle = handle
        t.ok(gunzipSync((await post({}, { headers })).bytes).equals(json))
      }
      t.ok(gunzipSync((await post({}, { path: '/plain', headers })).bytes).equals(json))

      upstream.handle = sends(openaiChatStream({ texts }))
      const body = gzipSync('{"max_tokens":77,"stream":true}')
      t.equal((await post(body, { headers: { 'content-encoding': 'gzip' } })).status, 200)
      const forwarded = upstream.requests.pop()
      t.same(
        [JSON.parse(forwarded.body).stream_options, forwarded.headers['content-encoding']],
        [{ include_usage: true }, undefined]
      )
      t.has(records, [{ cost: 26 }, { cost: 26 }, { cost: 26 }, { cost: 26, estimate: 77 }])
    })

    t.test(`@fastify/cors ${setting}`, async (t) => {
      const { url, post } = await startProxy(t, {
        filters: [
          { filter: 'rate_limit', mode: 'global', rate: 0.001, burst: 2 },
          tokenFilter({ reserved_tokens: 990 })
        ],
        proxy: { proxyPayloads },
        async [order](app) {
          await app.register(cors)
        }
      })
      const headers = { origin: 'http://app.test' }
      const preflight = {
        method: 'OPTIONS',
        headers: { ...headers, 'access-control-request-method': 'POST' }
      }
      for (const status of [200, 429, 429]) {
        t.equal((await send(url, preflight)).status, 204)
        t.has(await post({}, { headers }), { status, headers: { 'access-control-allow-origin': '*' } })
      }
    })
  }
}

t.test("the request's async context survives reading its body", async (t) => {
  const storage = new AsyncLocalStorage()
  const seen = []
  const { post } = await startProxy(t, {
    filters: [tokenFilter()],
    proxy: {
      preHandler: (request, _reply, done) => storage.run(request.id, done),
      handler(_request, reply, destination, options) {
        seen.push(storage.getStore())
        return reply.from(destination, options)
      }
    }
  })
  await post()
  t.same(seen, ['req-1'])
})
