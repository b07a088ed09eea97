import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { describeEndpoint, normalizePath } from '../../lib/api/endpoint.js'
import { runs } from '../json/fuzz.js'

function describe(call) {
  const [method, url] = call.split(' ')
  return describeEndpoint(method, normalizePath(url))
}

t.test('every spelling of a path has one normal form', async (t) => {
  for (const url of [
    '/v1/chat',
    '/v1/chat?next=/files#x',
    '/v1/chat#/../files',
    'https://example.test:8443/v1/chat',
    '//v1///chat',
    '/v1/%63hat',
    '/v1%2Fchat',
    '/v1\\chat',
    '/../v1/./files/%2e%2E/chat',
    '/v1//../chat',
    '/v1/a%2Fb/../chat',
    '/x%2F..%2Fv1/chat'
  ]) {
    t.equal(normalizePath(url), '/v1/chat', url)
  }
  t.same(['', '?a', 'http://example.test', '/a/..', '/a/b/.', '/%zz'].map(normalizePath), [
    '/',
    '/',
    '/',
    '/',
    '/a/b/',
    '/%zz'
  ])
})

const ARN = 'arn:aws:bedrock:us-east-1:1:inference-profile/files'
const VERTEX = '/v1/projects/p/locations/l/publishers'
const GENERATING = [
  ['/v1/chat/completions', 'openai_chat'],
  ['/v1/completions', 'openai_completions'],
  ['/v1/responses', 'openai_responses'],
  ['/v1/messages', 'anthropic'],
  ['/openai/deployments/files/chat/completions', 'openai_chat', 'files'],
  ['/openai/deployments/models/embeddings', 'other', 'models', false],
  ['/v1/embeddings', 'other', undefined, false],
  ['/v1beta/models/gemini-2.5-pro:streamGenerateContent', 'gemini', 'gemini-2.5-pro'],
  ['/v1beta/models/files%3AgenerateContent', 'gemini', 'files'],
  ['/v1beta/models/gemini-embedding-2:batchEmbedContents', 'gemini', 'gemini-embedding-2', false],
  [`${VERTEX}/anthropic/models/claude-opus-4@1:streamRawPredict`, 'anthropic', 'claude-opus-4@1'],
  ['/model/us.amazon.nova-lite-v1%3A0/converse-stream', 'bedrock_converse', 'us.amazon.nova-lite-v1:0'],
  [`/model/${encodeURIComponent(ARN)}/invoke`, 'bedrock_invoke', ARN],
  ['/model/amazon.titan-embed-text-v2:0/invoke', 'bedrock_invoke', 'amazon.titan-embed-text-v2:0', false],
  ['/v2/chat', 'cohere'],
  ['/v2/rerank', 'cohere', undefined, false],
  ['/api/generate', 'ollama'],
  ['/v1/images/generations', 'other']
]

t.test('a generating call is metered under any prefix and in any spelling', async (t) => {
  for (const [path, api, model, hasOutput = true] of GENERATING) {
    for (const prefix of ['', '/team/llm', '/files', '/models', '/batches', '/model']) {
      for (const suffix of ['', '/', ';v=1', '?x=/files']) {
        assert.deepEqual(describe(`POST ${prefix}${path}${suffix}`), {
          api,
          kind: 'metered',
          model,
          hasOutput
        })
      }
    }
    const odd = [
      path.toUpperCase(),
      ...[';/files', '%3F/files', '%23/files', '%00/files', '%253F/files'].map((end) => path + end)
    ]
    t.same(
      odd.filter((url) => describe(`POST ${url}`).kind !== 'metered'),
      [],
      path
    )
  }
})

const KINDS = {
  free: [
    'GET /v1/models',
    'HEAD /models/',
    'GET /v1/models/meta-llama/Llama-3',
    'GET /v1beta/models/gemini-2.5-pro',
    'GET /api/tags',
    'POST /v1/messages/count_tokens',
    'POST /v1/responses/input_tokens',
    'POST /v1beta/models/gemini-2.5-pro:countTokens',
    `POST ${VERTEX}/anthropic/models/count-tokens:rawPredict`,
    'POST /model/anthropic.claude/count-tokens',
    'POST /v1/tokenize',
    'POST /v1/files',
    'POST /upload/v1beta/files',
    'POST /v1/uploads/u1/parts',
    'GET /v1/files/f1/content',
    'DELETE /v1/files/f1',
    'POST /v1/responses/r1/cancel',
    'POST /v1/messages/batches/b1/cancel',
    'POST /v1beta/batches/b1:cancel',
    'GET /v1/responses/r1',
    'GET /v1/responses/r1/input_items',
    'DELETE /v1/responses/r1',
    'GET /v1/chat/completions/c1',
    'GET /v1/chat/completions/c1/messages',
    'GET /v1/batches',
    'GET /v1/messages/batches/b1/results'
  ],
  batch: [
    'POST /v1/batches',
    'POST /v1/Batches/;x',
    'POST /v1/messages/batches',
    'POST /v1beta/models/gemini-2.5-pro:batchGenerateContent',
    'POST /v1beta/models/gemini-embedding-2:asyncBatchEmbedContent',
    'POST /v1/projects/p/locations/l/batchPredictionJobs',
    'POST /model-invocation-job',
    'POST /v1/batch/jobs',
    'POST /v1/embed-jobs'
  ],
  metered: [
    'GET /',
    'GET /models/v1/anything',
    'GET /files/chat/completions',
    'GET /v1beta/models/gemini-2.5-pro:generateContent',
    'POST /v1/models',
    'PUT /v1/files',
    'POST /v1/responses/compact',
    'POST /v1/chat/completions/files',
    'POST /v1/messages/files'
  ]
}

for (const [kind, calls] of Object.entries(KINDS)) {
  t.test(`calls of the kind "${kind}" are told from the others`, async (t) => {
    for (const call of calls) t.equal(describe(call).kind, kind, call)
  })
}

t.test('any URL gets a path without dot segments or doubled slashes, and a description', async () => {
  const unit = fc.constantFrom(...'/.%?#;:\\a', '..', '%2F', '%2e', '%ff', '/files', '/model/', '/invoke')
  await fc.assert(
    fc.property(fc.string({ unit, size: 'medium' }), (url) => {
      const path = normalizePath(url)
      assert.match(path, /^\//)
      assert.doesNotMatch(path, /\/\/|\/\.\.?(\/|$)/)
      assert.notEqual(describeEndpoint('POST', `${path}/chat/completions`).kind, 'free')
    }),
    runs(3000)
  )
})
