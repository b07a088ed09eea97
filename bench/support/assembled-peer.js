// The token limiter that a Fastify user would assemble: reserve an estimate for the user, set the limit
// headers, read the usage, and settle. It takes the cheapest way at each step: the request's bytes go on as they
// came, the answer is listened to rather than piped through a transform, and it keeps no metrics.
import httpProxy from '@fastify/http-proxy'
import { createParser } from 'eventsource-parser'
import { RateLimiterMemory } from 'rate-limiter-flexible'
import { TOKENS, WINDOW_SECONDS } from './filters.js'

function readUsage({ headers, stream }, onUsage) {
  if (headers['content-type'].startsWith('text/event-stream')) {
    let usage
    const decoder = new TextDecoder()
    const parser = createParser({
      onEvent({ data }) {
        if (data !== '[DONE]') usage = JSON.parse(data).usage ?? usage
      }
    })
    stream.on('data', (chunk) => parser.feed(decoder.decode(chunk, { stream: true })))
    stream.on('end', () => onUsage(usage))
  } else {
    const chunks = []
    stream.on('data', (chunk) => chunks.push(chunk))
    stream.on('end', () => onUsage(JSON.parse(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)).usage))
  }
}

/** Returns a function that gives the tokens charged so far. */
export function addAssembledPeer(app, upstream) {
  const limiter = new RateLimiterMemory({ points: TOKENS, duration: WINDOW_SECONDS, keyPrefix: '' })

  app.decorateRequest('hold', null)
  app.addContentTypeParser('application/json', { parseAs: 'buffer', bodyLimit: 2 ** 26 }, (_, bytes, done) =>
    done(null, bytes)
  )
  app.register(httpProxy, {
    upstream,
    proxyPayloads: false,
    async preHandler(request, reply) {
      const user = request.headers['x-user']
      const estimate = Math.ceil(request.body.length / 4) + (JSON.parse(request.body).max_tokens ?? 0)
      try {
        request.hold = { user, estimate, standing: await limiter.consume(user, estimate) }
      } catch {
        return reply.code(429).send()
      }
    },
    handler: (request, reply, destination, options) =>
      reply.from(
        destination,
        Object.assign({ body: request.body, contentType: 'application/json' }, options)
      ),
    replyOptions: {
      onResponse(request, reply, response) {
        const { user, estimate, standing } = request.hold
        // Not earlier, or the provider's headers of the same names would replace them.
        reply.header('x-ratelimit-limit-tokens', TOKENS)
        reply.header('x-ratelimit-remaining-tokens', standing.remainingPoints)
        reply.header('x-ratelimit-reset-tokens', Math.ceil(standing.msBeforeNext / 1000))
        readUsage(response, ({ total_tokens: used }) =>
          used < estimate ? limiter.reward(user, estimate - used) : limiter.penalty(user, used - estimate)
        )
        reply.send(response.stream)
      }
    }
  })
  return () => limiter.dump().storage.reduce((total, { value }) => total + value, 0)
}
