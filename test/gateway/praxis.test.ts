import t from 'tap'
import { send, startUpstream, tokenFilter } from '../support/proxy.js'
import { faultsOf, serve, statuses } from './support.js'

const ROUTER = { filter: 'router', routes: [{ path_prefix: '/v1/', cluster: 'models' }] }
const BALANCER = { filter: 'load_balancer', clusters: [{ name: 'models', endpoints: ['${ENDPOINT}'] }] }
const ONE_REQUEST = { filter: 'rate_limit', mode: 'global', rate: 1, burst: 1, scope: 'local' }

const listener = (name, ...chains) => ({ name, address: '127.0.0.1:0', filter_chains: chains })
const praxis = (filters, fields) => ({
  listeners: [listener('edge', 'main')],
  filter_chains: [{ name: 'main', filters }],
  ...fields
})

t.test('a chain limits and routes, and token_count needs nothing', async (t) => {
  const limit = tokenFilter(
    { capacity: 100, reserved_tokens: 50 },
    { backend: { kind: 'memory' }, key: { header: 'x-customer' } }
  )
  const file = praxis([ROUTER, limit, { filter: 'token_count', provider: 'openai' }, BALANCER], {
    insecure_options: { allow_private_endpoints: true }
  })
  const gateway = await serve(t, file)
  t.same(await statuses(3, () => gateway.chat({ 'x-customer': 'a' })), [200, 200, 429])
  t.equal(
    (await gateway.chat({ 'x-customer': 'b', host: 'front.test', 'x-consumer-id': 'forged' })).status,
    200
  )
  const { url, headers } = gateway.seen()
  t.same(
    [url, headers.host, headers['x-consumer-id'], headers['x-forwarded-for']],
    ['/v1/chat/completions', 'front.test', undefined, undefined]
  )
})

t.test("the gateway's subject option serves authenticated_subject", async (t) => {
  const file = praxis([ROUTER, tokenFilter({}, { key: 'authenticated_subject' }), BALANCER])
  const gateway = await serve(t, file, { subject: async (request) => request.headers['x-user'] })
  t.same([(await gateway.chat()).status, (await gateway.chat({ 'x-user': 'ada' })).status], [401, 200])
})

t.test('filters run in the order of the chain', async (t) => {
  const before = await serve(t, praxis([ONE_REQUEST, ROUTER, BALANCER]))
  t.same(await statuses(2, () => before.get('/none')), [404, 429])
  const after = await serve(t, praxis([ROUTER, tokenFilter({ reserved_tokens: 100 }), ONE_REQUEST, BALANCER]))
  t.same(await statuses(2, () => after.get('/none')), [404, 404])
  t.same(await statuses(2, () => after.chat()), [200, 429])
  after.clock.advance(1000)
  t.equal((await after.chat()).remaining, 870, 'the refused call gave its hold back')
})

t.test('an exact path wins, then the longest prefix, then the most conditions', async (t) => {
  const routes = {
    root: { path_prefix: '/' },
    long: { path_prefix: '/v1/' },
    exact: { path: '/v1/' },
    host: { path_prefix: '/v1/', host: '*.example.test' },
    both: { path_prefix: '/v1/', host: 'a.example.test', headers: { 'X-Plan': 'pro' } }
  }
  const clusters = []
  for (const name of Object.keys(routes)) {
    const { url } = await startUpstream(t, (_request, response) => response.end(name))
    clusters.push({ name, endpoints: [{ address: new URL(url).host, weight: 2 }] })
  }
  const router = {
    filter: 'router',
    routes: Object.entries(routes).map(([cluster, route]) => ({ ...route, cluster }))
  }
  const { get } = await serve(t, praxis([router], { clusters }))
  const cases = [
    ['/x', {}, 'root'],
    ['/v1/', { host: 'a.example.test' }, 'exact'],
    ['/v1/x', { host: 'A.example.test:80' }, 'host'],
    ['/v1/x', { host: 'a.b.example.test' }, 'long'],
    ['/v1/x', { host: 'a.example.test', 'x-plan': 'pro' }, 'both']
  ]
  for (const [path, headers, name] of cases) t.equal((await get(path, headers)).text, name)
})

t.test('conditions choose the requests that a filter sees, in any spelling of the path', async (t) => {
  const conditions = [
    { when: { path_prefix: '/v1/chat/', methods: ['post'] } },
    { unless: { path: '/v1/chat/ping' } },
    { unless: { headers: { 'X-Internal': 'yes' } } }
  ]
  const gateway = await serve(t, praxis([ROUTER, { ...ONE_REQUEST, burst: 100, conditions }, BALANCER]))
  const isLimited = async (path, headers, method = 'POST') =>
    'x-ratelimit-limit' in (await gateway.get(path, headers, { method })).headers
  for (const path of [
    '/v1/chat/x',
    '/v1/CHAT/x',
    '/v1//chat/x',
    '/v1/chat%2Fx',
    '/v1/chat/ping/../x',
    '/v1/chat/PING'
  ])
    t.ok(await isLimited(path), path)
  t.notOk(await isLimited('/v1/other'))
  t.notOk(await isLimited('/v1/chat/ping'))
  t.notOk(await isLimited('/v1/chat/x', {}, 'GET'))
  t.notOk(await isLimited('/v1/chat/x', { 'x-internal': 'yes' }))
})

t.test('each listener has its own chains, and a chain on two is one budget', async (t) => {
  const gateway = await serve(t, {
    listeners: [listener('outer', 'requests', 'main'), listener('inner', 'main')],
    filter_chains: [
      { name: 'requests', filters: [ONE_REQUEST] },
      { name: 'main', filters: [ROUTER, tokenFilter({ reserved_tokens: 100 }), BALANCER] }
    ]
  })
  t.same(await statuses(2, () => gateway.chat()), [200, 429])
  t.match(await send(gateway.urls[1], { body: {} }), { status: 200, remaining: 870 })

  gateway.write(praxis([ROUTER, BALANCER]))
  await t.rejects(gateway.app.gateway.reload(), /the listeners have changed, which needs a restart/)
})

t.test('runtime.log_overrides sets the accounting level', async (t) => {
  const cases = [
    [{}, 2],
    [{ praxis_ai: 'warn' }, 0],
    [{ praxis_ai: 'off', 'praxis_ai::token_rate_limit::accounting': 'debug' }, 2],
    [{ praxis: 'off' }, 2]
  ]
  for (const [overrides, count] of cases) {
    const gateway = await serve(
      t,
      praxis([ROUTER, tokenFilter(), BALANCER], { runtime: { log_overrides: overrides } })
    )
    await gateway.chat()
    t.equal(gateway.logs.filter(({ target }) => target).length, count, JSON.stringify(overrides))
  }
})

t.test('body_limits bounds a request', async (t) => {
  const { chat } = await serve(t, praxis([ROUTER, BALANCER], { body_limits: { max_request_bytes: 10 } }))
  t.same([(await chat({}, 'x'.repeat(10))).status, (await chat({}, 'x'.repeat(11))).status], [200, 413])
})

t.test('what cannot be honoured is refused with its cause', async (t) => {
  const withCluster = (fields) =>
    praxis([ROUTER], { clusters: [{ name: 'models', endpoints: ['a:1'], ...fields }] })
  const withListener = (fields) =>
    praxis([ROUTER, BALANCER], { listeners: [{ ...listener('edge', 'main'), ...fields }] })
  const cases = [
    [
      praxis([{ filter: 'ip_acl' }, ROUTER, BALANCER]),
      /^\d+:9: filter_chains\[0\]\.filters\[0\]\.filter: the filter "ip_acl" is not supported/
    ],
    [praxis([{ ...ONE_REQUEST, branch_chains: [{}] }, ROUTER, BALANCER]), /does not support branches/],
    [
      praxis([{ ...ONE_REQUEST, conditions: [{ when: {} }] }, ROUTER, BALANCER]),
      /when: got a map; expected a map with path/
    ],
    [
      praxis([{ ...ROUTER, conditions: [{ when: { path: '/' } }] }, BALANCER]),
      /are not supported on a router/
    ],
    [praxis([ONE_REQUEST, ONE_REQUEST, ROUTER, BALANCER]), /filters\[1\]: would share a budget/],
    [
      praxis([tokenFilter({}, { use_token_quota: true }), ROUTER, BALANCER]),
      /use_token_quota: is not supported/
    ],
    [praxis([BALANCER]), /exactly one router/],
    [praxis([ROUTER]), /routes\[0\]\.cluster: got "models"; expected the name of a cluster/],
    [
      praxis([{ filter: 'router', routes: [{ cluster: 'models' }] }, BALANCER]),
      /needs either "path" or "path_prefix"/
    ],
    [withCluster({ health_check: { type: 'http' } }), /does not support health checks/],
    [withCluster({ endpoints: ['a:99999'] }), /is not a valid host and port/],
    [withListener({ tls: { certificates: [{}] } }), /does not support TLS listeners/],
    [withListener({ filter_chains: ['man'] }), /Did you mean "main"/],
    [withListener({ filter_chains: ['main', 'main'] }), /is listed twice/]
  ]
  for (const [file, cause] of cases) t.match((await faultsOf(t, file))[0], cause, String(cause))
})
