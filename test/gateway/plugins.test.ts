import t from 'tap'
import { consumer, kong, serve, tokenPlugin } from './support.js'

const withPlugin = (name, config, ...others) =>
  kong({ consumers: [consumer('ada')], plugins: [{ name, config }, ...others] })
const stamp = (text) => ({ name: 'request-transformer', config: { add: { headers: [`x-chosen:${text}`] } } })

t.test('of the instances of one plugin, only the most specific runs', async (t) => {
  const [consumerScope, group, route, service] = [
    { consumer: 'ada' },
    { consumer_group: 'pro' },
    { route: 'all' },
    { service: { name: 'models' } }
  ]
  const scopes = [
    [consumerScope, route, service],
    [group, route, service],
    [consumerScope, route],
    [consumerScope, service],
    [group, route],
    [group, service],
    [route, service],
    [consumerScope],
    [group],
    [route],
    [service],
    []
  ]
  const file = (disabled) =>
    kong({
      consumers: [consumer('ada', { groups: ['pro'] })],
      consumer_groups: [{ name: 'pro' }],
      plugins: [
        { name: 'key-auth' },
        ...scopes
          .map((scope, rank) => Object.assign({ ...stamp(rank), enabled: rank >= disabled }, ...scope))
          .reverse()
      ]
    })
  const gateway = await serve(t, file(0))
  for (const rank of scopes.keys()) {
    gateway.write(file(rank))
    await gateway.app.gateway.reload()
    await gateway.get('/', { apikey: 'ada-key' })
    t.equal(gateway.seen().headers['x-chosen'], String(rank))
  }
})

t.test("between two groups the first by name wins, and others get neither's", async (t) => {
  const groups = ['zeta', 'alpha'].map((name) => ({ name, consumers: ['ada'], plugins: [stamp(name)] }))
  const gateway = await serve(
    t,
    kong({
      consumers: [consumer('ada'), consumer('bob')],
      consumer_groups: groups,
      plugins: [{ name: 'key-auth' }, stamp('global')]
    })
  )
  for (const name of ['ada', 'bob']) await gateway.get('/', { apikey: `${name}-key` })
  t.same(
    gateway.upstream.requests.map(({ headers }) => headers['x-chosen']),
    ['alpha', 'global']
  )
})

t.test('our filters run after key-auth, and a refused request holds no tokens', async (t) => {
  const gateway = await serve(
    t,
    withPlugin('rate_limit', { mode: 'global', rate: 1, burst: 1 }, tokenPlugin({ reserved_tokens: 100 }), {
      name: 'key-auth'
    })
  )
  const key = { apikey: 'ada-key' }
  t.equal((await gateway.chat()).status, 401)
  t.match(await gateway.chat(key), { status: 200, remaining: 900 })
  t.equal((await gateway.chat(key)).status, 429)
  gateway.clock.advance(1000)
  t.match(await gateway.chat(key), { status: 200, remaining: 870 })
})

t.test('request-transformer removes, replaces and adds, in that order', async (t) => {
  const gateway = await serve(
    t,
    withPlugin('request-transformer', {
      remove: { headers: ['X-Forced', 'x-gone'] },
      replace: { headers: ['X-Present: a:b', 'x-absent:1', 'Host:inner.test'] },
      add: { headers: ['x-forced:ours', 'x-kept:ours', 'x-new:ours'] }
    })
  )
  await gateway.get('/', {
    'x-forced': 'theirs',
    'x-gone': '1',
    'x-present': '1',
    'x-kept': 'theirs',
    connection: 'x-forced, x-new'
  })
  const { headers } = gateway.seen()
  t.has(headers, {
    'x-forced': 'ours',
    'x-present': 'a:b',
    'x-kept': 'theirs',
    'x-new': 'ours',
    host: 'inner.test'
  })
  t.same([headers['x-gone'], headers['x-absent']], [undefined, undefined])
})

const corsOf = ({ headers }) =>
  Object.fromEntries(
    Object.entries(headers)
      .filter(([name]) => /^access-control|^vary/.test(name))
      .map(([name, value]) => [name.replace('access-control-', ''), value])
  )
const PREFLIGHT = {
  origin: 'https://app.test',
  'access-control-request-method': 'POST',
  'access-control-request-headers': 'x-asked'
}

t.test('a preflight is answered before authentication, and a 401 can be read', async (t) => {
  const config = {
    methods: ['GET', 'POST'],
    exposed_headers: ['X-A', 'X-B'],
    max_age: 60,
    credentials: true,
    private_network: true
  }
  const gateway = await serve(t, withPlugin('cors', config, { name: 'key-auth' }))
  const common = { 'allow-origin': 'https://app.test', 'allow-credentials': 'true', vary: 'Origin' }
  const preflight = await gateway.get(
    '/',
    { ...PREFLIGHT, 'access-control-request-private-network': 'true' },
    { method: 'OPTIONS' }
  )
  t.same([preflight.status, preflight.text], [200, ''])
  t.same(corsOf(preflight), {
    ...common,
    'allow-methods': 'GET,POST',
    'allow-headers': 'x-asked',
    'max-age': '60',
    'allow-private-network': 'true'
  })
  const refused = await gateway.get('/', { origin: 'https://app.test' })
  t.same([refused.status, corsOf(refused)], [401, { ...common, 'expose-headers': 'X-A,X-B' }])
  t.equal(gateway.upstream.requests.length, 0)
})

t.test("the allowed origin is the file's, never the upstream's", async (t) => {
  const handle = (_request, response) =>
    response.writeHead(200, { 'access-control-allow-origin': '*', vary: 'Accept' }).end()
  const several = ['https://a.test:443', 'https://\\w+\\.b\\.test']
  const cases = [
    [undefined, 'https://x.test', { 'allow-origin': '*', vary: 'Accept' }],
    [['https://a.test'], 'https://x.test', { 'allow-origin': 'https://a.test', vary: 'Accept, Origin' }],
    [several, 'https://a.test', { 'allow-origin': 'https://a.test', vary: 'Accept, Origin' }],
    [several, 'https://x.b.test', { 'allow-origin': 'https://x.b.test', vary: 'Accept, Origin' }],
    [several, 'https://x.b.test.evil.test', { vary: 'Accept, Origin' }]
  ]
  for (const [origins, origin, expected] of cases) {
    const gateway = await serve(t, withPlugin('cors', { origins }), { handle })
    t.same(corsOf(await gateway.get('/', { origin })), expected, `${origin} against ${origins}`)
  }
})

t.test('preflight_continue and allow_origin_absent leave those requests alone', async (t) => {
  const gateway = await serve(t, withPlugin('cors', { preflight_continue: true, allow_origin_absent: false }))
  t.same(
    [corsOf(await gateway.get('/', PREFLIGHT, { method: 'OPTIONS' })), corsOf(await gateway.get('/'))],
    [{}, {}]
  )
  t.equal(gateway.upstream.requests.length, 2)
})

t.test("correlation-id keeps the client's id, or makes one", async (t) => {
  const shapes = {
    uuid: /^[\da-f-]{36}$/,
    'uuid#counter': /^[\da-f-]{36}#1$/,
    tracker: /^127\.0\.0\.1(-[\d.]+){5}$/
  }
  for (const [generator, shape] of Object.entries(shapes)) {
    const gateway = await serve(
      t,
      withPlugin('correlation-id', { header_name: 'X-Trace', generator, echo_downstream: true })
    )
    const { headers } = await gateway.get('/')
    t.match(headers['x-trace'], shape)
    t.equal(gateway.seen().headers['x-trace'], headers['x-trace'])
    t.equal((await gateway.get('/', { 'x-trace': 'mine' })).headers['x-trace'], 'mine')
  }
})

t.test('request-size-limiting stops a large body, with or without a length', async (t) => {
  const gateway = await serve(
    t,
    withPlugin('request-size-limiting', { allowed_payload_size: 1, size_unit: 'kilobytes' }, tokenPlugin())
  )
  const body = (size) => JSON.stringify({ prompt: 'x'.repeat(size - 13) })
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
    const refused = await gateway.chat(headers, body(1025))
    t.same([refused.status, refused.json().message], [413, 'Request size limit exceeded'])
    t.equal((await gateway.chat(headers, body(1024))).status, 200)
  }
  t.same(
    gateway.upstream.requests.map((seen) => seen.body.toString()),
    [body(1024), body(1024)]
  )

  const strict = await serve(t, withPlugin('request-size-limiting', { require_content_length: true }))
  t.same(
    [(await strict.chat({ 'transfer-encoding': 'chunked' })).status, (await strict.get('/')).status],
    [411, 200]
  )
})

t.test('prometheus serves our metrics on the second listener only', async (t) => {
  const gateway = await serve(t, withPlugin('prometheus', { per_consumer: true }, tokenPlugin()))
  await gateway.chat()
  t.match(
    await (await fetch(`${gateway.adminUrl}/metrics`)).text(),
    'praxis_trl_tokens_reconciled_total{rule="all"} 30'
  )
  t.notMatch((await gateway.get('/metrics')).text, 'praxis_trl')
  t.ok(
    gateway.logs.some(
      ({ level, msg }) => level === 40 && /:\d+:\d+: plugins\[0\]\.config: has no effect/.test(msg)
    )
  )
})
