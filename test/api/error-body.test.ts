import Anthropic from '@anthropic-ai/sdk'
import OpenAI from 'openai'
import t from 'tap'
import { errorResponse } from '../../lib/api/error-body.js'

const message = 'Rule "hourly" is over its budget.'
const respond = (api, status, extra = {}) =>
  errorResponse(api, { status, message, quota: false, retryAfterSeconds: undefined, ...extra })
const bodyOf = (...given) => JSON.parse(respond(...given).body)

function answering(api, status, extra) {
  const { body, headers } = respond(api, status, extra)
  return { apiKey: 'test', maxRetries: 0, fetch: async () => new Response(body, { status, headers }) }
}

t.test("OpenAI's SDK shows the message and the code", async (t) => {
  for (const [status, quota, code] of [
    [400, false, 'invalid_request'],
    [401, false, 'unauthenticated'],
    [403, false, 'permission_denied'],
    [413, false, 'request_too_large'],
    [415, false, 'invalid_request'],
    [426, false, 'invalid_request'],
    [429, false, 'rate_limit_exceeded'],
    [429, true, 'insufficient_quota'],
    [500, false, 'internal_error'],
    [503, false, 'service_unavailable']
  ]) {
    const client = new OpenAI(answering('other', status, { quota }))
    await t.rejects(client.models.list(), { status, code, message: `${status} ${message}` })
  }
})

t.test("Anthropic's SDK shows the error's type", async (t) => {
  for (const [status, type] of [
    [400, 'invalid_request_error'],
    [401, 'authentication_error'],
    [413, 'request_too_large'],
    [429, 'rate_limit_error'],
    [503, 'api_error']
  ]) {
    const client = new Anthropic(answering('anthropic', status))
    await t.rejects(client.models.list(), { status, error: { type: 'error', error: { type, message } } })
  }
})

t.test("Gemini's error has its status name and the wait", async (t) => {
  t.same(bodyOf('gemini', 403), { error: { code: 403, message, status: 'PERMISSION_DENIED' } })
  t.match(bodyOf('gemini', 429, { retryAfterSeconds: 48 }).error, {
    status: 'RESOURCE_EXHAUSTED',
    details: [{ retryDelay: '48s' }]
  })
})

t.test('Bedrock names the error in a header, and Cohere and Ollama give the message alone', async (t) => {
  t.equal(respond('bedrock_converse', 429).headers['x-amzn-errortype'], 'ThrottlingException')
  t.equal(
    respond('bedrock_invoke', 429, { quota: true }).headers['x-amzn-errortype'],
    'ServiceQuotaExceededException'
  )
  t.same(
    ['bedrock_invoke', 'cohere', 'ollama'].map((api) => bodyOf(api, 429)),
    [{ message }, { message }, { error: message }]
  )
})
