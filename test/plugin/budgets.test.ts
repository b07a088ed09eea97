import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { manualClock } from '../support/clock.js'
import { startProxy, tokenFilter, until, uses } from '../support/proxy.js'

const hourly = (name, capacity, fields) => ({
  name,
  algorithm: 'sliding_window',
  window: '1h',
  capacity,
  ...fields
})
const attributes = ({ headers }) => ({ team: headers['x-team']?.split(' ') })
const as = (team) => ({ headers: { 'x-team': team } })

onEachBackend(t, (t, backend) => {
  t.test('each unit counts its own part of a call', async (t) => {
    const budgets = ['tokens', 'input_tokens', 'output_tokens', 'requests', 'usd'].map((unit) =>
      hourly(unit, 1e6, { unit })
    )
    const prices = { 'gpt-*': { input: 2, cached_input: 0.5, cache_write: 2.5, output: 10, reasoning: 20 } }
    const { post, metric, records } = await startProxy(t, {
      filters: [tokenFilter({ budgets, weights: { output: 2 } }, { prices, backend: backend() })],
      handle: uses({ input: 1, cached_input: 10, cache_write: 100, output: 1000, reasoning: 10_000 })
    })
    await post()
    // It fits no budget, so it holds nothing and shows what the first call left.
    const { headers } = await post({ model: 'gpt-test', max_tokens: 1e12 })
    const left = {}
    for (const { name } of budgets)
      left[name] = await metric('budget_remaining_by_budget', { budget: name, unit: name })
    t.same(left, {
      tokens: 1e6 - 12_111,
      input_tokens: 1e6 - 111,
      output_tokens: 1e6 - 11_000,
      requests: 1e6 - 1,
      usd: 999_999.789743
    })
    t.equal(records[0].usd, 0.210257)
    t.has(headers, { 'x-ratelimit-remaining-requests': '999999', 'x-ratelimit-limit-usd': '1000000' })
  })

  t.test('a refusal by one budget takes nothing from any other', async (t) => {
    const budgets = [
      hourly('tpm', 1000),
      hourly('rpm', 1, { unit: 'requests' }),
      { name: 'slots', algorithm: 'concurrency', capacity: 1 }
    ]
    const filters = [
      tokenFilter(
        { budgets, reserved_tokens: 100 },
        { budgets: [hourly('everyone', 5000)], backend: backend() }
      )
    ]
    const { post, metric } = await startProxy(t, { filters })
    await post()
    for (let count = 0; count < 3; count++)
      t.match(await post(), { status: 429, remaining: 970, text: 'the budget \\"rpm\\"' })
    t.equal(await metric('budget_remaining_by_budget', { budget: 'everyone' }), 4970)
    t.equal(await metric('budget_remaining_by_budget', { budget: 'slots' }), 1)
  })

  t.test("every rule draws on the filter's budgets, each key at its own capacity", async (t) => {
    const capacity = { by: 'team', values: { search: 60, support: 30 } }
    const filter = {
      filter: 'token_rate_limit',
      backend: backend(),
      budgets: [hourly('team', capacity, { key: { attribute: 'team' } })],
      rules: [
        { name: 'small', match: { models: ['small'] }, reserved_tokens: 30 },
        { ...hourly('rest', 1000), reserved_tokens: 30 }
      ]
    }
    const { post, metric } = await startProxy(t, { filters: [filter], attributes })
    const calls = [
      ['search', 'small', 200],
      ['search', 'large', 200],
      ['search', 'small', 429],
      ['support', 'large', 200],
      ['support', 'small', 429],
      ['constructor', 'small', 403]
    ]
    for (const [team, model, status] of calls)
      t.equal((await post({ model }, as(team))).status, status, `${team} ${model}`)
    t.equal(await metric('tokens_reconciled_total', { rule: 'small' }), 30)
  })

  t.test('a slot is held while a call is open, and free once it has ended', async (t) => {
    const filters = [tokenFilter({ algorithm: 'concurrency', capacity: 1 }, { backend: backend() })]
    const { post, upstream } = await startProxy(t, { filters, handle() {} })
    const first = post()
    await until(() => upstream.requests.length === 1)
    t.match(await post(), {
      status: 429,
      text: 'Too many calls are in progress',
      headers: { 'retry-after': '1' }
    })
    upstream.handle = uses({ input: 1 })
    upstream.requests[0].response.writeHead(502).end()
    await first
    t.equal((await post()).status, 200)
  })

  t.test('a shadow rule evolves as a hard one would, and rejects nothing', async (t) => {
    const rule = { capacity: 100, reserved_tokens: 40, enforcement: 'shadow' }
    const filters = [
      tokenFilter(rule, { key: { header: 'x-team' }, max_keys: 1, max_body_bytes: 100, backend: backend() })
    ]
    const { post, metric, records, upstream } = await startProxy(t, { filters })
    for (const remaining of [60, 30, 0, 10, 10]) t.has(await post({}, as('a')), { status: 200, remaining })
    const large = { prompt: 'x'.repeat(500_000) }
    const wouldBeRefused = [
      post({}, as('b')),
      post(),
      post({}, { ...as('a'), path: '/v1/batches' }),
      post(large, as('a'))
    ]
    t.has(await Promise.all(wouldBeRefused), Array(4).fill({ status: 200 }))
    t.ok(upstream.requests.some(({ body }) => body.toString() === JSON.stringify(large)))
    t.equal(await metric('shadow_denials_total', { rule: 'all' }), 6)
    t.equal(await metric('requests_total', { result: 'denied' }), 0)
    t.equal(records.filter(({ decision }) => decision === 'shadow_denied').length, 6)
  })
})

t.test('a capacity table has a default, and a caller in several teams gets the largest', async (t) => {
  const capacity = { by: 'team', values: { a: 500, b: 700 }, default: 300 }
  const { post } = await startProxy(t, { filters: [tokenFilter({ capacity })], attributes })
  for (const [team, limit] of Object.entries({ a: '500', 'a b c': '700', c: '300', '': '300' })) {
    t.equal((await post({}, as(team))).headers['x-ratelimit-limit-tokens'], limit)
  }
})

t.test(
  'a calendar month turns at midnight in its time zone, and a call that spans it refunds nothing',
  async (t) => {
    const clock = manualClock(Date.parse('2032-02-29T23:59:00+01:00'))
    const rule = {
      algorithm: 'calendar',
      period: 'month',
      timezone: 'Europe/Berlin',
      capacity: 100,
      reserved_tokens: 100
    }
    const { post, upstream } = await startProxy(t, { filters: [tokenFilter(rule)], clock, handle() {} })
    const spanning = post()
    await until(() => upstream.requests.length === 1)
    clock.advance(60_000)
    upstream.handle = uses({ input: 100 })
    t.has(await post(), { status: 200, headers: { 'x-ratelimit-reset-tokens': String(31 * 86_400 - 3600) } })
    uses({ input: 1 })(undefined, upstream.requests[0].response)
    await spanning
    t.has(await post(), { status: 429, remaining: 0 })
  }
)
