// A stand-in for OpenAI's chat API, so that the examples run without an account or a bill.
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify from 'fastify'

const ANSWER = 'A budget holds when every call reserves its estimate first and settles its real usage after.'

/** Starts the model on a free loopback port. */
export async function startMockModel({ msPerWord = 20 } = {}) {
  const app = Fastify({ forceCloseConnections: true })

  app.post('/v1/chat/completions', async (request, reply) => {
    const { model, messages = [], stream, stream_options: streamOptions } = request.body
    const cap = request.body.max_completion_tokens ?? request.body.max_tokens
    const words = ANSWER.split(/(?= )/).slice(0, cap)
    const promptTokens = Math.ceil(JSON.stringify(messages).length / 4)
    const usage = {
      prompt_tokens: promptTokens,
      completion_tokens: words.length,
      total_tokens: promptTokens + words.length
    }
    const head = { id: `chatcmpl-${request.id}`, model }
    if (!stream) {
      const message = { role: 'assistant', content: words.join('') }
      return {
        ...head,
        object: 'chat.completion',
        choices: [{ index: 0, message, finish_reason: 'stop' }],
        usage
      }
    }

    const event = (fields) =>
      `data: ${JSON.stringify({ ...head, object: 'chat.completion.chunk', ...fields })}\n\n`
    async function* events() {
      for (const content of words) {
        yield event({ choices: [{ index: 0, delta: { content }, finish_reason: null }] })
        await sleep(msPerWord)
      }
      yield event({ choices: [{ index: 0, delta: {}, finish_reason: 'stop' }] })
      if (streamOptions?.include_usage) yield event({ choices: [], usage })
      yield 'data: [DONE]\n\n'
    }
    return reply.type('text/event-stream').send(ReadableStream.from(events()))
  })

  return { url: await app.listen({ port: 0, host: '127.0.0.1' }), close: () => app.close() }
}
