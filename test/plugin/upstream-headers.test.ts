import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { send, startProxy, tokenFilter, uses } from '../support/proxy.js'

const tiers = [
  { capacity: 200, action: { type: 'inject', headers: { 'X-Pressure': 'some', 'x-warned': 'yes' } } },
  { capacity: 300, action: { type: 'inject', headers: { 'x-pressure': 'high' } } },
  { capacity: 400, action: { type: 'deny' } }
]
const soft = {
  capacity: 250,
  reserved_tokens: 100,
  enforcement: 'soft',
  over_quota: {
    headers: { 'x-over': 'yes' },
    include_remaining: true,
    include_used: true,
    used_header: 'X-Used'
  }
}
const handle = uses({ input: 100 })

onEachBackend(t, (t, backend) => {
  t.test('each tier that usage has reached fires, and the highest sets a shared header', async (t) => {
    const filters = [tokenFilter({ capacity: 400, reserved_tokens: 100, tiers }, { backend: backend() })]
    const { post, upstream, metric } = await startProxy(t, { filters, handle })
    const statuses = []
    for (let call = 0; call < 5; call++) statuses.push((await post()).status)
    t.same(statuses, [200, 200, 200, 200, 429])
    t.same(
      upstream.requests.map(({ headers }) => `${headers['x-pressure']} ${headers['x-warned']}`),
      ['undefined undefined', 'some yes', 'high yes', 'high yes']
    )
    t.equal(await metric('soft_tier_activations_total', { rule: 'all', capacity: '200' }), 3)
    t.equal(await metric('soft_tier_activations_total', { rule: 'all', capacity: '300' }), 2)
  })

  t.test('over a soft quota a call is forwarded with its headers, and not charged to the rule', async (t) => {
    const filters = [tokenFilter({ ...soft, tiers: [tiers[0]] }, { backend: backend() })]
    const { post, upstream, metric, records } = await startProxy(t, { filters, handle })
    for (const remaining of [150, 50, 50, 50]) t.has(await post(), { status: 200, remaining })
    t.equal(upstream.requests[1].headers['x-over'], undefined)
    const { headers } = upstream.requests[3]
    t.has(headers, { 'x-over': 'yes', 'x-ratelimit-remaining-tokens': '50', 'x-used': '200' })
    t.equal(headers['x-pressure'], undefined, 'no tier fires')
    t.equal(await metric('requests_total', { result: 'soft_over_quota' }), 2)
    t.same([await metric('tokens_reserved_total'), await metric('tokens_reconciled_total')], [200, 200])
    t.has(records[3], { decision: 'soft_over_quota', cost: 100 })
  })

  t.test('a soft rule still refuses a key past max_keys', async (t) => {
    const filters = [tokenFilter(soft, { key: { header: 'x-k' }, max_keys: 1, backend: backend() })]
    const { post } = await startProxy(t, { filters, handle })
    await post({}, { headers: { 'x-k': 'a' } })
    t.equal((await post({}, { headers: { 'x-k': 'b' } })).status, 429)
  })
})

t.test('a client cannot forge the headers, whichever rule it meets', async (t) => {
  const filters = [tokenFilter({ ...soft, tiers: [tiers[0]], match: { methods: ['POST'] } })]
  const { url, upstream } = await startProxy(t, { filters, handle })
  const headers = { 'X-Pressure': 'none', 'x-over': 'no', 'x-used': '0', 'x-ratelimit-remaining-tokens': '9' }
  for (const call of [{}, { method: 'PUT' }, { method: 'GET', path: '/v1/models' }]) {
    await send(url, { ...call, headers })
    const forwarded = upstream.requests.pop().headers
    t.same(
      Object.keys(headers).filter((name) => name.toLowerCase() in forwarded),
      []
    )
  }
})

t.test('a client cannot remove the headers by naming them in Connection', async (t) => {
  const { post, upstream } = await startProxy(t, {
    filters: [tokenFilter({ ...soft, tiers: [tiers[0]] })],
    handle
  })
  const headers = { connection: 'close, X-Pressure,x-over , x-used, x-own', 'x-own': '1', 'x-over': 'no' }
  for (let call = 0; call < 3; call++) await post({}, { headers })
  t.has(upstream.requests[1].headers, { 'x-pressure': 'some' })
  t.has(upstream.requests[2].headers, { 'x-over': 'yes', 'x-used': '200' })
  t.equal(upstream.requests[2].headers['x-own'], undefined)
})

t.test("a second filter leaves the first one's header alone", async (t) => {
  const first = tokenFilter({ name: 'first', reserved_tokens: 200, tiers: [tiers[0]] })
  const second = tokenFilter({ name: 'second', reserved_tokens: 1, tiers: [tiers[0]] })
  const { post, upstream } = await startProxy(t, { filters: [first, second] })
  await post()
  t.equal(upstream.requests[0].headers['x-pressure'], 'some')
})
