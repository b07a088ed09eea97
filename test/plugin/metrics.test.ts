import * as fc from 'fast-check'
import { register } from 'prom-client'
import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { openaiChatStream } from '../support/provider-fixtures.js'
import { sends, startProxy, tokenFilter, until, uses } from '../support/proxy.js'
import { startValkey } from '../support/valkey.js'

const perUser = { key: 'authenticated_subject' }
const subject = ({ headers }) => headers['x-user']
const as = (user) => ({ headers: { 'x-user': user } })

/** The samples as a scrape shows them. */
async function samples(registry) {
  const lines = (await registry.metrics()).split('\n').filter((line) => line.startsWith('praxis'))
  return Object.fromEntries(
    lines.map((line) => [line.replace(/^praxis_trl_| \S+$/g, ''), Number(line.split(' ').at(-1))])
  )
}

onEachBackend(t, (t, backend) => {
  t.test('each series has its name and labels, and moves by the right amount', async (t) => {
    const filters = [tokenFilter({ capacity: 300, reserved_tokens: 100 }, { ...perUser, backend: backend() })]
    const { post, upstream, registry } = await startProxy(t, { filters, subject })
    await post({}, as('a'))
    upstream.handle = uses({ input: 1, cached_input: 2, cache_write: 4, output: 8, reasoning: 185 })
    await post({}, as('a'))
    await post({}, as('a'))
    await post()
    upstream.handle = () => {}
    const open = post({}, as('b'))
    await until(() => upstream.requests.length === 3)

    const expected = {
      'requests_total{rule="all",result="admitted"}': 3,
      'requests_total{rule="all",result="denied"}': 1,
      'unauthenticated_total{rule="all"}': 1,
      'tokens_reserved_total{rule="all"}': 300,
      'tokens_reconciled_total{rule="all"}': 230,
      'tokens_refunded_total{rule="all"}': 70,
      'tokens_overage_total{rule="all"}': 100,
      'reservations_total{rule="all",result="reconciled"}': 2,
      'reservations_total{rule="all",result="orphaned"}': 0,
      'usage_tokens_total{rule="all",type="input"}': 11,
      'usage_tokens_total{rule="all",type="cached_input"}': 2,
      'usage_tokens_total{rule="all",type="cache_write"}': 4,
      'usage_tokens_total{rule="all",type="output"}': 28,
      'usage_tokens_total{rule="all",type="reasoning"}': 185,
      'usage_missing_total{rule="all",reason="not_reported"}': 0,
      'usage_missing_total{rule="all",reason="interrupted"}': 0,
      'usage_missing_total{rule="all",reason="no_answer"}': 0,
      'usage_missing_total{rule="all",reason="unmetered"}': 0,
      'budget_remaining{rule="all",algorithm="sliding_window"}': 200,
      'reservations_active{rule="all"}': 1,
      'active_keys{rule="all"}': 2,
      ...(backend() && { 'backend_reconciliation_total{rule="all",backend="valkey",result="completed"}': 2 })
    }
    t.strictSame(await samples(registry), expected)
    t.strictSame(await samples(registry), expected, 'scraping changes nothing')
    upstream.requests[2].response.end()
    await open
  })

  t.test(
    "reservations_active is the rule's in memory, and the namespace's for one algorithm on Valkey",
    async (t) => {
      const window = { algorithm: 'sliding_window', window: '1h', capacity: 1000 }
      const rules = [window, window, { algorithm: 'concurrency', capacity: 5 }].map((budget, index) => ({
        name: `r${index}`,
        match: { headers: { 'x-user': `r${index}` } },
        ...budget
      }))
      const filters = [{ filter: 'token_rate_limit', rules, backend: backend() }]
      const { post, upstream, metric } = await startProxy(t, { filters, handle() {} })
      const calls = ['r0', 'r1', 'r1', 'r2'].map((rule) => post({}, as(rule)))
      await until(() => upstream.requests.length === 4)
      const open = await Promise.all(rules.map(({ name }) => metric('reservations_active', { rule: name })))
      t.same(open, backend() ? [3, 3, 1] : [1, 2, 1])
      for (const { response } of upstream.requests) response.end()
      await Promise.all(calls)
    }
  )

  t.test("a rule that draws only on the filter's budgets has its settlements counted", async (t) => {
    const budgets = [{ name: 'shared', algorithm: 'sliding_window', window: '1h', capacity: 1000 }]
    const filters = [{ filter: 'token_rate_limit', budgets, rules: [{ name: 'all' }], backend: backend() }]
    const { post, metric } = await startProxy(t, { filters })
    await post()
    t.equal(await metric('reservations_total', { rule: 'all', result: 'reconciled' }), 1)
    if (backend())
      t.equal(await until(() => metric('backend_reconciliation_total', { rule: 'budget:shared' })), 1)
  })

  t.test('reserved - refunded + overage = reconciled after a random workload', async (t) => {
    const stream = openaiChatStream()
    const endings = [
      (output) => uses({ input: 7, cached_input: 13, output }),
      () => sends(stream),
      () => sends({ ...stream, chunks: stream.chunks.slice(0, 3) }),
      () => (_, response) => response.writeHead(500).end(),
      () => (_, response) => response.destroy(),
      () => (_, response) =>
        response.writeHead(200, stream.headers).write(stream.chunks[1], () => response.destroy())
    ]
    const handle = (request, response) => {
      const { ending, output } = JSON.parse(request.body)
      endings[ending](output)(request, response)
    }
    const filters = [
      tokenFilter({ capacity: 40_000, weights: { cached_input: 0.1 } }, { backend: backend() })
    ]
    const { post, metric, records, settled } = await startProxy(t, { filters, handle })
    const call = fc.record({
      ending: fc.nat(endings.length - 1),
      output: fc.nat(900),
      max_tokens: fc.integer({ min: 1, max: 900 })
    })
    for (const batch of await fc.sample(fc.array(call, { minLength: 20, maxLength: 20 }), {
      seed: 5,
      numRuns: 15
    })) {
      await Promise.all(batch.map((body) => post(body)))
    }
    await settled(await metric('requests_total', { result: 'admitted' }))

    const [reserved, refunded, overage, reconciled] = await Promise.all(
      ['reserved', 'refunded', 'overage', 'reconciled'].map((name) => metric(`tokens_${name}_total`))
    )
    t.ok(refunded > 0 && overage > 0 && (await metric('requests_total', { result: 'denied' })) > 0)
    t.equal(reserved - refunded + overage, reconciled)
    t.equal(
      records.reduce((sum, { cost }) => sum + cost, 0),
      reconciled
    )
    t.equal((await post({ max_tokens: 1e9 })).remaining, Math.max(0, 40_000 - reconciled))
  })
})

t.test('an unreachable store is counted and logged, failing closed or open', async (t) => {
  const { url } = await startValkey(t, { stopped: true })
  const target = 'praxis_ai::token_rate_limit::accounting'
  const closed = await startProxy(t, { filters: [tokenFilter({}, { backend: { kind: 'redis', url } })] })
  t.has(await closed.post(), { status: 503, headers: { 'retry-after': '1' } })
  t.equal(
    (await samples(closed.registry))['backend_errors_total{rule="all",backend="valkey",error="unavailable"}'],
    1
  )
  t.equal(await closed.metric('requests_total'), 0)
  t.has(
    closed.logs.filter((line) => line.target === target),
    [{ level: 40, phase: 'reserve', result: 'failed', error: 'unavailable' }]
  )

  const open = await startProxy(t, {
    filters: [tokenFilter({}, { backend: { kind: 'valkey', url, on_failure: 'open' } })]
  })
  t.equal((await open.post()).status, 200)
  t.equal(
    (await samples(open.registry))[
      'fail_open_admissions_total{rule="all",backend="valkey",outcome="bypassed"}'
    ],
    1
  )
  t.same([await open.metric('requests_total'), await open.metric('backend_errors_total')], [0, 0])
  t.has(
    open.logs.find((line) => line.target === target),
    { level: 40, phase: 'admission', result: 'bypassed', outcome: 'bypassed' }
  )
})

t.test("instances share prom-client's global registry, and a closed one takes its gauges away", async (t) => {
  const options = { filters: [tokenFilter()], registry: undefined }
  const proxies = [await startProxy(t, options), await startProxy(t, options)]
  for (const { post } of proxies) await post()
  t.has(await samples(register), { 'tokens_reconciled_total{rule="all"}': 60, 'active_keys{rule="all"}': 2 })
  await proxies[0].app.close()
  t.has(await samples(register), { 'tokens_reconciled_total{rule="all"}': 60, 'active_keys{rule="all"}': 1 })

  register.clear()
  await (await startProxy(t, options)).post()
  t.has(await samples(register), { 'tokens_reconciled_total{rule="all"}': 30 })
})
