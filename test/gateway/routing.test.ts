import * as fc from 'fast-check'
import t from 'tap'
import { routingPath } from '../../lib/gateway/serve/request-path.js'
import { kong, serve, tokenPlugin } from './support.js'

/** Gives each route a service whose path is the route's name, and returns which one a request reaches. */
async function router(t, routes, fields = {}) {
  const services = Object.entries(routes).map(([name, route]) => ({
    url: `\${UPSTREAM}/${name}`,
    routes: [route]
  }))
  const gateway = await serve(t, kong({ services, ...fields }))
  return async (path, headers, method = 'GET') => {
    const { status } = await gateway.get(path, headers, { method })
    return status === 200 ? gateway.seen().url.split('/')[1] : status
  }
}

t.test('a service path and what is left of the request join with one slash', async (t) => {
  const cases = [
    ['', '/a', true, { '/a': '/', '/a/': '/', '/a/x': '/x' }],
    [
      '/s',
      '/a',
      true,
      { '/a': '/s', '/a/': '/s/', '/a/x': '/s/x', '/ax': '/s/x', '/a../x': '/s/x', '/a..': '/s' }
    ],
    ['/s/', '/a', true, { '/a': '/s', '/a/': '/s/', '/a/x/': '/s/x/', '/ax': '/s/x' }],
    ['/s', '/a', false, { '/a/x': '/s/a/x', '/a?q=%20+b&&c': '/s/a?q=%20+b&&c' }],
    ['/s', '/', false, { '/': '/s' }],
    ['/s/', '/', false, { '/': '/s/' }],
    ['/s', '~/v\\d+/(a|b)', true, { '/v12/b/x': '/s/x' }],
    ['', '/', true, { '//a/./b/../%63%2f%3a': '/a/c%2F%3A' }]
  ]
  const services = cases.map(([base, path, strip], index) => ({
    url: `\${UPSTREAM}${base}`,
    routes: [{ hosts: [`case${index}`], paths: [path], strip_path: strip }]
  }))
  const gateway = await serve(t, kong({ services }))
  for (const [index, [base, path, strip, requests]] of cases.entries()) {
    for (const [asked, forwarded] of Object.entries(requests)) {
      await gateway.get(asked, { host: `case${index}` })
      t.equal(gateway.seen().url, forwarded, `${asked} by ${path} to "${base}", strip_path ${strip}`)
    }
  }
})

t.test("routes rank as in Kong's router", async (t) => {
  const reach = await router(t, {
    short: { paths: ['/v1'] },
    long: { paths: ['/other', '/v1/chat'] },
    twin: { paths: ['/v1/chat'] },
    regex: { paths: ['~/v1/chat/\\d+$'] },
    eager: { paths: ['~/v1/chat/7'], regex_priority: 1 },
    method: { paths: ['/'], methods: ['PUT'] },
    wildcard: { paths: ['/v1/chat'], hosts: ['*.example.com', 'shop.*'] },
    host: { paths: ['/'], hosts: ['api.example.com', 'ported.test:81'] },
    header: { paths: ['/v1/chat'], headers: { 'X-Tier': ['Gold', '~*^plat'] } },
    headers: { paths: ['/'], headers: { 'x-tier': ['gold'], 'x-region': ['eu'] } }
  })
  t.equal(await reach('/v1x'), 'short', 'a prefix is blind to segments')
  t.equal(await reach('/v1/chat/x'), 'long', 'the longer prefix, then the order of the file')
  t.equal(await reach('/v1/chat/12'), 'regex', 'a regex before a prefix')
  t.equal(await reach('/v1/chat/77'), 'eager', 'the higher regex_priority')
  t.equal(await reach('/x/v1/chat/12'), 404, 'a regex is anchored at the start')
  t.equal(await reach('/v1/chat/12', {}, 'PUT'), 'method', 'more fields before any path')
  t.equal(await reach('/v1/chat', { host: 'a.b.example.com' }), 'wildcard')
  t.equal(await reach('/v1/chat', { host: 'shop.org:8000' }), 'wildcard')
  t.equal(await reach('/v1/chat', { host: 'example.com' }), 'long')
  t.equal(await reach('/v1/chat', { host: 'API.example.com:8000' }), 'host', 'a plain host before a wildcard')
  t.equal(await reach('/x', { host: 'ported.test:81' }), 'host')
  t.equal(await reach('/x', { host: 'ported.test:82' }), 404)
  t.equal(await reach('/v1/chat', { 'x-tier': 'GOLD' }), 'header')
  t.equal(await reach('/v1/chat', { 'x-tier': ['tin', 'platinum'] }), 'header', 'any line of a header')
  t.equal(await reach('/v1/chat', { 'x-tier': 'gold', 'x-region': 'eu' }), 'headers', 'more header names')
})

t.test('a regex is found whatever its first characters are', async (t) => {
  const reach = await router(t, {
    optional: { paths: ['~/items?/x'] },
    choice: { paths: ['~/left|/right'] },
    counted: { paths: ['~/ab{0,1}c'] },
    named: { paths: ['~/user/(?<id>\\d+)'] },
    greedy: { paths: ['~/(z+)+$'] }
  })
  t.same(
    [await reach('/item/x'), await reach('/right'), await reach('/ac'), await reach('/user/4')],
    ['optional', 'choice', 'counted', 'named']
  )
  t.equal(await reach(`/${'z'.repeat(5000)}!`), 404, 'a path made to backtrack is answered')
})

t.test('before format 3.0, an unusual character makes a path a regex', async (t) => {
  const routes = { digits: { paths: ['/n/\\d+'] } }
  t.equal(await (await router(t, routes, { _format_version: '2.1' }))('/n/42'), 'digits')
  t.equal(await (await router(t, routes))('/n/42'), 404)
})

t.test('no spelling of a guarded path reaches it through an open route', async (t) => {
  const routes = [
    { paths: ['/'], strip_path: false },
    { paths: ['/private', '/café'], strip_path: false, plugins: [{ name: 'key-auth' }] }
  ]
  const gateway = await serve(t, kong({ services: [{ url: '${UPSTREAM}', routes }] }))
  const refused = {
    401: ['//private', '/x/../private', '/%70rivate', '/x/%2e%2E/private', '/./private', '/caf%c3%a9'],
    400: [
      '/x\\..\\private',
      '/x/..%2fprivate',
      '/x#/../private',
      '/x/..;/private',
      '/%zz',
      'http://gateway.test/private'
    ]
  }
  for (const [status, paths] of Object.entries(refused)) {
    for (const path of paths) t.equal((await gateway.get(path)).status, Number(status), path)
  }
  t.equal(gateway.upstream.requests.length, 0)
})

t.test('a path that a lenient upstream would read as a higher route is refused', async (t) => {
  const reach = await router(t, {
    open: { paths: ['/'] },
    chat: { paths: ['/v1/chat'] },
    bedrock: { paths: ['~/model/[^/]+/converse'] }
  })
  for (const path of ['/v1%2Fchat', '/v1%2fchat/x', '/%2Fv1/chat', '/v1%5Cchat', '/v1;a=b/chat'])
    t.equal(await reach(path), 400, path)
  t.same(
    [await reach('/v1/chat/a%2Fb;c'), await reach('/a%2Fb'), await reach('/model/arn%2Fid/converse')],
    ['chat', 'open', 'bedrock'],
    'other escaped slashes pass'
  )
})

t.test("TRACE, which would echo the provider's key, is never forwarded", async (t) => {
  const gateway = await serve(t, kong())
  const answer = await gateway.get('/', {}, { method: 'TRACE' })
  t.same([answer.status, answer.json().message], [405, 'Method Not Allowed'])
  t.equal(gateway.upstream.requests.length, 0)
})

t.test("the router's path is one that a URL parser leaves alone", async (t) => {
  const piece = fc.constantFrom('/', '/', '.', '..', 'a', '%2e', '%2F', '%41', '%2541', ';')
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 12 }), (pieces) => {
      const path = routingPath(`/${pieces.join('')}`)
      return routingPath(path) === path && new URL(path, 'http://gateway.test').pathname === path
    }),
    { seed: 7, numRuns: 2000 }
  )
  t.pass('for every generated path')
})

t.test("a request without a route or service gets Kong's error", async (t) => {
  const services = [{ url: '${UPSTREAM}', enabled: false, routes: [{ paths: ['/off'] }] }]
  const gateway = await serve(t, kong({ services, routes: [{ paths: ['/alone'] }] }))
  const [missing, alone] = [await gateway.get('/off'), await gateway.get('/alone')]
  t.match(
    [missing.status, missing.json()],
    [404, { message: 'no Route matched with those values', request_id: String }]
  )
  t.match([alone.status, alone.json()], [503, { message: 'no Service found with those values' }])
})

t.test('an https-only route takes only what a trusted proxy vouches for', async (t) => {
  const routes = [
    { paths: ['/strict'], protocols: ['https'] },
    { paths: ['/moved'], protocols: ['https'], https_redirect_status_code: 308 }
  ]
  const file = kong({ services: [{ url: '${UPSTREAM}', routes }] })
  const [direct, behindProxy] = [await serve(t, file), await serve(t, file, { trustProxy: '127.0.0.1' })]
  const secure = { 'x-forwarded-proto': 'https' }
  t.equal((await direct.get('/strict', secure)).status, 426)
  t.match(await direct.get('/moved?a=1', { host: 'api.test' }), {
    status: 308,
    headers: { location: 'https://api.test/moved?a=1' }
  })
  t.equal((await behindProxy.get('/strict', secure)).status, 200)
})

t.test('a call is priced by the path that the provider gets', async (t) => {
  const services = [
    { url: '${UPSTREAM}/v1/chat/completions', routes: [{ paths: ['/files'] }] },
    { url: '${UPSTREAM}/v1/models', routes: [{ paths: ['/catalogue'] }] },
    { url: '${UPSTREAM}/v1/batches', routes: [{ paths: ['/later'] }] }
  ]
  const gateway = await serve(t, kong({ services, plugins: [tokenPlugin({ reserved_tokens: 100 })] }))
  t.equal(
    (await gateway.chat({}, { stream: true }, '/files')).remaining,
    900,
    'a chat call behind a free-looking path'
  )
  t.match(JSON.parse(gateway.seen().body), { stream_options: { include_usage: true } })
  t.notOk((await gateway.get('/catalogue')).headers['x-ratelimit-remaining-tokens'], 'a free call')
  t.equal((await gateway.chat({}, {}, '/later')).status, 403, 'a batch')
})

t.test("match.paths sees the client's path, with a stripped prefix as a whole segment", async (t) => {
  const services = [{ url: '${UPSTREAM}', routes: [{ paths: ['/ai'] }] }]
  const rule = { match: { paths: ['/ai/v1/chat/*'] }, reserved_tokens: 100 }
  const gateway = await serve(t, kong({ services, plugins: [tokenPlugin(rule)] }))
  t.equal((await gateway.chat({}, {}, '/ai/v1/chat/completions')).remaining, 900)
  t.equal((await gateway.chat({}, {}, '/aiv1/chat/completions')).remaining, 870)
})
