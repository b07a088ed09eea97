import { context, trace } from '@opentelemetry/api'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import t from 'tap'
import { startProxy, tokenFilter, until, uses } from '../support/proxy.js'

const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
t.beforeEach(() => exporter.reset())

const target = 'praxis_ai::token_rate_limit::accounting'
const accounting = (logs) => logs.filter((line) => line.target === target)
const spans = () => exporter.getFinishedSpans().filter(({ name }) => name === 'token_rate_limit')
const perUser = {
  filters: [
    tokenFilter(
      { capacity: 120, reserved_tokens: 100 },
      { key: ['authenticated_subject', { header: 'x-k' }] }
    )
  ],
  subject: ({ headers }) => headers['x-user']
}
const known = { headers: { 'x-user': 'u1', 'x-k': 'k' } }

t.test('admissions, denials and settlements each write one accounting record', async (t) => {
  const { post, logs } = await startProxy(t, perUser)
  for (const call of [known, known, {}, { headers: { 'x-user': 'u1' } }]) await post({}, call)
  const common = {
    level: 30,
    msg: 'token rate limit accounting',
    rule: 'all',
    algorithm: 'sliding_window',
    backend: 'memory'
  }
  const expected = [
    { phase: 'admission', result: 'admitted', outcome: 'reserved', estimate: 100 },
    { phase: 'reconciliation', result: 'applied', actual: 30, refund: 70, overage: 0 },
    { phase: 'admission', result: 'denied', outcome: 'budget_exhausted', estimate: 100 },
    { phase: 'admission', result: 'denied', outcome: 'missing_authenticated_subject' },
    { phase: 'admission', result: 'denied', outcome: 'missing_header' }
  ]
  t.equal(accounting(logs).length, expected.length)
  t.has(
    accounting(logs),
    expected.map((fields) => ({ ...common, ...fields }))
  )
})

t.test('log_level moves the routine records down, or leaves only failures', async (t) => {
  for (const [level, expected] of [
    ['debug', [20, 20]],
    ['warn', []],
    ['silent', []]
  ]) {
    const { app, post, logs } = await startProxy(t, {
      filters: [tokenFilter({}, { log_level: level })],
      before: (app) => void (app.log.level = 'debug')
    })
    await post()
    t.same(
      accounting(logs).map((line) => line.level),
      expected,
      `${level} under a logger at ${app.log.level}`
    )
  }
})

t.test("the span is a child of the request's, and stays open until settlement", async (t) => {
  let parent
  const startRequestSpan = (_request, _reply, done) => {
    parent = trace.getTracer('test').startSpan('request')
    context.with(trace.setSpan(context.active(), parent), done)
  }
  const { post, upstream } = await startProxy(t, {
    filters: [tokenFilter({ match: { models: ['gpt-*'] }, reserved_tokens: 100 })],
    before: (app) => void app.addHook('onRequest', startRequestSpan),
    handle() {}
  })
  const call = post()
  const { response } = await until(() => upstream.requests[0])
  t.same(spans(), [])
  uses({ input: 30 })(undefined, response)
  await call
  t.equal(spans()[0].parentSpanContext.spanId, parent.spanContext().spanId)
  t.strictSame(spans()[0].attributes, {
    'token_rate_limit.rule': 'all',
    'token_rate_limit.algorithm': 'sliding_window',
    'token_rate_limit.decision': 'admitted',
    'token_rate_limit.estimated_cost': 100,
    'token_rate_limit.actual_cost': 30
  })
})

t.test('every decision ends its span, with an actual cost only when usage was reported', async (t) => {
  const { post } = await startProxy(t, { ...perUser, handle: (_, response) => response.end('{}') })
  for (const call of [known, known, {}, { headers: { 'x-user': 'u1' } }]) await post({}, call)
  t.strictSame(
    spans().map(({ attributes }) => [
      attributes['token_rate_limit.decision'],
      attributes['token_rate_limit.actual_cost']
    ]),
    ['admitted', 'denied', 'unauthenticated', 'denied'].map((decision) => [decision, undefined])
  )
})

t.test('no subject, key, address or model name reaches a metric, record or span', async (t) => {
  const budget = { algorithm: 'sliding_window', window: '1h', capacity: 200 }
  const key = ['authenticated_subject', 'model', 'ip', { header: 'x-k' }, { attribute: 'team' }]
  const { post, logs, registry } = await startProxy(t, {
    server: { trustProxy: true },
    subject: () => 'MARKED-subject',
    attributes: () => ({ team: 'MARKED-team' }),
    filters: [
      { filter: 'rate_limit', mode: 'per_ip', rate: 0.001, burst: 1, shadow: true },
      tokenFilter(
        { capacity: 120, reserved_tokens: 100, match: { cel: 'int(headers["x-n"]) > 0' } },
        {
          key,
          on_no_match: 'reject',
          prices: { 'marked-model': { input: 1, output: 1 } },
          budgets: [{ name: 'spend', unit: 'usd', ...budget }],
          hierarchy: [{ level: 'org', identity_header: 'x-org', ...budget }]
        }
      )
    ]
  })
  const headers = {
    'x-forwarded-for': '203.0.113.77',
    'x-k': 'MARKED-key',
    'x-org': 'MARKED-org',
    'x-n': '1'
  }
  const calls = [
    [200, 'MARKED-model'],
    [429, 'MARKED-model'],
    [403, 'MARKED-unpriced'],
    [401, 'MARKED-model', { 'x-org': '' }],
    [400, 'MARKED-model', { 'x-k': 'MARKED'.repeat(500) }],
    [403, 'MARKED-model', { 'x-n': 'MARKED-number' }]
  ]
  for (const [status, model, extra] of calls)
    t.equal((await post({ model }, { headers: { ...headers, ...extra } })).status, status)

  const outputs = {
    metrics: await registry.metrics(),
    // Fastify's own line for an incoming request has the address.
    logs: JSON.stringify(logs.filter(({ req }) => !req)),
    spans: JSON.stringify(
      spans().map(({ name, attributes, events, status }) => [name, attributes, events, status])
    )
  }
  for (const [kind, text] of Object.entries(outputs)) {
    t.match(text, '"all"', `the ${kind} are there`)
    t.notMatch(text, /marked|203\.0\.113/i)
  }
})
