import httpProxy from '@fastify/http-proxy'
import t from 'tap'
import praxisRateLimit, { praxisRateLimit as byName } from '../../lib/index.js'
import { CHAT, createApp, send, startProxy, startUpstream, tokenFilter } from '../support/proxy.js'

const oneRequest = (fields = {}) => ({
  filter: 'rate_limit',
  mode: 'global',
  rate: 0.001,
  burst: 1,
  ...fields
})
const perUser = tokenFilter({ reserved_tokens: 600 }, { key: 'authenticated_subject' })
const ok = async () => 'ok'
const authenticate = async (request) => {
  request.user = request.headers['x-user']
}

async function statuses(app, ...requests) {
  const found = []
  for (const request of requests) found.push((await app.inject(request)).statusCode)
  return found
}

t.test('the plugin is exported as the default and by name', async (t) => {
  t.equal(praxisRateLimit, byName)
})

t.test('a route is limited however it was declared', async (t) => {
  const ways = {
    'after the plugin': async (app, register) => {
      await register()
      app.get('/', ok)
    },
    'after the plugin, without await': (app, register) => {
      register()
      app.get('/', ok)
    },
    'before the plugin': (app, register) => {
      app.get('/', ok)
      register()
    },
    'in a scope that loaded before the plugin': async (app, register) => {
      await app.register(async (scope) => scope.get('/', ok))
      await register()
    }
  }
  for (const [way, declare] of Object.entries(ways)) {
    for (const filter of [oneRequest(), tokenFilter({ reserved_tokens: 600 })]) {
      const { app, options } = createApp(t)
      await declare(app, () => app.register(praxisRateLimit, { ...options, filters: [filter] }))
      t.same(await statuses(app, '/', '/'), [200, 429], `${filter.filter} ${way}`)
    }
  }
})

t.test('route config exempts, adds or replaces, before the plugin or after', async (t) => {
  for (const isEarly of [true, false]) {
    const { app, options } = createApp(t)
    const register = () => app.register(praxisRateLimit, { ...options, filters: [oneRequest({ burst: 2 })] })
    if (!isEarly) await register()
    app.get('/exempt', { config: { praxis: false } }, ok)
    app.get('/added', { config: { praxis: { filters: [oneRequest()] } } }, ok)
    app.get('/alone', { config: { praxis: { inherit: false, filters: [oneRequest()] } } }, ok)
    app.get('/plain', ok)
    if (isEarly) await register()
    t.same(await statuses(app, '/added', '/added', '/plain'), [200, 429, 429])
    t.same(await statuses(app, '/exempt', '/exempt', '/alone', '/alone', '/none'), [200, 200, 200, 429, 404])
  }
})

t.test('one declaration is one budget, through every route that it makes', async (t) => {
  const config = { praxis: { filters: [tokenFilter({ reserved_tokens: 980 })] } }
  const { post, url } = await startProxy(t, { proxy: { prefix: '/v1', config } })
  t.equal((await post()).status, 200)
  for (const request of [{ path: '/v1' }, { path: '/v1/' }, { method: 'PUT' }, { method: 'HEAD' }]) {
    t.equal((await send(url, request)).status, 429, JSON.stringify(request))
  }

  const { app, options } = createApp(t)
  await app.register(praxisRateLimit, options)
  app.get('/', { config: { praxis: { filters: [oneRequest()] } } }, ok)
  t.same(await statuses(app, '/', { method: 'HEAD', url: '/' }), [200, 429])
})

t.test('two declarations that would share a budget need names', async (t) => {
  const { app, options } = createApp(t)
  await app.register(praxisRateLimit, options)
  app.get('/a', { config: { praxis: { filters: [oneRequest()] } } }, ok)
  app.post('/a', { config: { praxis: { filters: [oneRequest()] } } }, ok)
  await t.rejects(
    app.ready(),
    /route POST \/a: config.praxis.filters\[0\]: would share a budget with route GET \/a.*give each its own "name"/
  )

  const named = await startProxy(t, { filters: [oneRequest({ name: 'a' }), oneRequest({ name: 'b' })] })
  t.equal((await named.post()).status, 200)
})

t.test('the faults of every route are listed at start-up', async (t) => {
  const { app, options } = createApp(t)
  await app.register(praxisRateLimit, options)
  app.get('/a', { config: { praxis: { filtres: [] } } }, ok)
  app.get('/b', { config: { praxis: true } }, ok)
  app.get('/c', { config: { praxis: { filters: [oneRequest({ burst: 0 })] } } }, ok)
  const { message } = await app.ready().catch((error) => error)
  t.match(message, 'route GET /a: config.praxis.filtres: unknown field. Did you mean "filters"?')
  t.match(message, 'route GET /b: config.praxis: got true; expected false')
  t.match(message, 'route GET /c: config.praxis.filters[0].burst: got 0')
  t.notMatch(message, 'HEAD')
})

t.test('an earlier route with a faulty config fails closed and logs why', async (t) => {
  const { app, options, logs } = createApp(t)
  app.get('/', { config: { praxis: { filters: [oneRequest({ burst: 0 })] } } }, ok)
  await app.register(praxisRateLimit, options)
  t.same(await statuses(app, '/', '/', { method: 'HEAD', url: '/' }), [500, 500, 500])
  t.match(JSON.stringify(logs), 'filters[0].burst: got 0')
})

t.test('the subject is read after authentication, wherever that is hooked', async (t) => {
  const places = {
    "the proxy's preHandler": { proxy: { preHandler: authenticate } },
    'an instance hook added later': { after: (app) => void app.addHook('preHandler', authenticate) },
    'a route hook added by a later plugin': {
      after: (app) =>
        void app.addHook('onRoute', (route) => {
          route.preHandler = [route.preHandler ?? [], authenticate].flat()
        })
    }
  }
  for (const [place, setup] of Object.entries(places)) {
    const { post, records } = await startProxy(t, {
      ...setup,
      filters: [perUser],
      subject: async ({ user }) => user
    })
    t.equal((await post({}, { headers: { 'x-user': 'u1' } })).status, 200, place)
    t.equal(records[0].subject, 'u1')
    t.equal((await post()).status, 401)
  }
})

t.test('an earlier route without an identity fails closed, and the log says to await', async (t) => {
  const byPlan = tokenFilter({ match: { attributes: { plan: 'free' } } })
  for (const filter of [perUser, byPlan]) {
    const { app, options, logs } = createApp(t)
    const identity = { subject: ({ user }) => user, attributes: ({ user }) => ({ plan: user }) }
    app.register(praxisRateLimit, { ...options, ...identity, filters: [filter] })
    app.get('/', { preHandler: authenticate }, ok)
    t.same(await statuses(app, { url: '/', headers: { 'x-user': 'free' } }), [401])
    t.match(JSON.stringify(logs), 'await app.register(praxisRateLimit)')
  }
})

t.test('a proxy that loaded before the plugin is metered', async (t) => {
  const upstream = await startUpstream(t)
  const { app, options, records } = createApp(t)
  await app.register(httpProxy, { upstream: upstream.url })
  await app.register(praxisRateLimit, { ...options, filters: [tokenFilter()] })
  await app.inject({ method: 'POST', url: CHAT, payload: { max_tokens: 5 } })
  t.match(records, [{ cost: 30, source: 'reported' }])
})

t.test('a hook that turns the request away after admission releases the hold', async (t) => {
  const { app, options, metric } = createApp(t)
  app.get('/', { preHandler: async (_request, reply) => reply.code(403).send('no') }, ok)
  await app.register(praxisRateLimit, { ...options, filters: [tokenFilter({ reserved_tokens: 1000 })] })
  t.same(await statuses(app, '/', '/'), [403, 403])
  t.equal(await metric('tokens_refunded_total'), 2000)
})

t.test('a later filter that refuses releases the hold of an earlier one', async (t) => {
  const wide = tokenFilter({ name: 'wide', reserved_tokens: 1000 })
  const { post, metric, records } = await startProxy(t, {
    filters: [wide, tokenFilter({}, { key: { header: 'x-a' } })]
  })
  t.equal((await post()).status, 400)
  t.equal(await metric('reservations_active'), 0)
  t.same(records, [])
  t.equal((await post({}, { headers: { 'x-a': '1' } })).status, 200)
  t.match(records, [
    { rule: 'wide', cost: 30 },
    { rule: 'all', cost: 30 }
  ])
})

t.test("an instance in an inner scope adds its filters, and the route's count once", async (t) => {
  const { app, options, records } = createApp(t)
  await app.register(praxisRateLimit, { ...options, filters: [tokenFilter({ name: 'outer' })] })
  await app.register(async (inner) => {
    await inner.register(praxisRateLimit, { ...options, filters: [tokenFilter({ name: 'inner' })] })
    inner.get('/', { config: { praxis: { filters: [tokenFilter({ name: 'route' })] } } }, ok)
  })
  await app.inject('/')
  t.same(
    records.map(({ rule }) => rule),
    ['outer', 'inner', 'route']
  )
})

t.test('registering twice in one scope is refused', async (t) => {
  const { app, options } = createApp(t)
  await app.register(praxisRateLimit, options)
  await t.rejects(async () => app.register(praxisRateLimit, options), /registered twice in one scope/)
})

t.test('an error in subject or attributes admits nothing', async (t) => {
  const failures = {
    throws: () => {
      throw new Error('no')
    },
    rejects: () => Promise.reject(new Error('no')),
    'rejects with nothing': () => Promise.reject(),
    'gives nested objects': () => ({ user: {} })
  }
  for (const option of ['subject', 'attributes']) {
    for (const [how, callback] of Object.entries(failures)) {
      const { post, upstream, metric } = await startProxy(t, { filters: [tokenFilter()], [option]: callback })
      t.equal((await post()).status, 500, `${option} ${how}`)
      t.same([upstream.requests.length, await metric('reservations_active')], [0, 0])
    }
  }
})

t.test('an error in onUsage is logged and loses no settlement', async (t) => {
  const thrower = () => {
    throw new Error('billing is down')
  }
  for (const onUsage of [thrower, async () => thrower()]) {
    const { post, logs } = await startProxy(t, { filters: [tokenFilter({ reserved_tokens: 100 })], onUsage })
    t.equal((await post()).status, 200)
    t.equal((await post()).remaining, 870)
    t.match(JSON.stringify(logs), 'billing is down')
  }
})

t.test('onUsage gets the record and the request', async (t) => {
  const seen = []
  const { post } = await startProxy(t, {
    filters: [tokenFilter({ reserved_tokens: 100 })],
    subject: () => 42,
    attributes: () => ({ team: 'search', unset: undefined }),
    onUsage: (record, request) => seen.push({ ...record, time: typeof record.time, url: request.url })
  })
  await post()
  const counts = { input: 10, cached_input: 0, cache_write: 0, output: 20, reasoning: 0 }
  t.strictSame(seen, [
    {
      ...counts,
      time: 'number',
      request_id: 'req-1',
      filter: 'token_rate_limit@/',
      rule: 'all',
      model: 'gpt-test',
      estimate: 100,
      cost: 30,
      usd: undefined,
      decision: 'admitted',
      source: 'reported',
      subject: '42',
      attributes: { team: 'search' },
      url: CHAT
    }
  ])
})
