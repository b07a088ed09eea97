import Fastify from 'fastify'
import t from 'tap'
import praxisAdmin from '../../lib/admin/index.js'
import { tokenFilter } from '../support/proxy.js'
import { each, startAdmin, TOKEN } from './support.js'

const RAISE = { rule: 'all', capacity: 5000, expires_in: '1h' }
const capacityOf = async (praxis) => each(await praxis.read({ rule: 'all' }), 'capacity').default

t.test('it does not start without a token or a hook, nor without budgets to serve', async (t) => {
  const { praxis } = await startAdmin(t, tokenFilter())
  const faults = [
    [{ praxis }, /needs a "token" or an "authenticate" hook/],
    [{ praxis, token: undefined }, /needs a "token"/],
    [{ praxis, token: '' }, /at least 16/],
    [{ praxis, token: 'x'.repeat(15) }, /at least 16/],
    [{ praxis, token: null }, /at least 16/],
    [{ praxis, token: 'read-from-a-file\n' }, /no spaces/],
    [{ praxis, authenticate: true }, /must be a function/],
    [{ praxis, authenticate: (_request, _reply, done) => done() }, /returns true/],
    [{ token: TOKEN }, /registered before it/]
  ]
  for (const [options, message] of faults)
    await t.rejects(Fastify().register(praxisAdmin, options).ready(), message)
})

t.test('every route but the static page refuses a missing or wrong token', async (t) => {
  const routes = []
  const before = (app) => app.addHook('onRoute', ({ method, url }) => void routes.push({ method, url }))
  const { app, praxis } = await startAdmin(t, tokenFilter({ name: 'all' }, { name: 'top-secret' }), {
    before
  })
  const ours = routes.filter(({ url }) => url.startsWith('/admin'))
  const isStatic = ({ url }) => /^\/admin(\/|\/assets\/[\w.-]+)?$/.test(url)
  const guarded = ours.filter((route) => !isStatic(route))
  t.equal(guarded.length, 9)

  const wrong = [
    '',
    'Bearer',
    'Bearer undefined',
    TOKEN,
    `Basic ${TOKEN}`,
    `Bearer ${TOKEN}x`,
    `Bearer ${TOKEN.slice(0, -1)}`
  ]
  for (const route of guarded) {
    const send = (headers) => app.inject({ ...route, headers, query: { token: TOKEN }, body: RAISE })
    const responses = await Promise.all([{}, ...wrong.map((authorization) => ({ authorization }))].map(send))
    t.same([...new Set(responses.map(({ statusCode }) => statusCode))], [401], `${route.method} ${route.url}`)
  }
  t.equal(await capacityOf(praxis), 1000)
  const files = await Promise.all(ours.filter(isStatic).map((route) => app.inject(route)))
  t.notMatch(files.map(({ body }) => body).join(), /top-secret|night\+shift/)
})

t.test('a hook admits by returning true, and in no other way', async (t) => {
  let verdict
  const { api, praxis } = await startAdmin(t, tokenFilter(), {
    admin: { authenticate: (request, reply) => verdict(request, reply) }
  })
  const refusals = [
    [() => {}, 401],
    [async () => false, 401],
    [() => 'no', 401],
    [(_request, reply) => reply.code(403).send({ message: 'Staff only' }), 403],
    [() => Promise.reject(Object.assign(new Error('Expired'), { statusCode: 401 })), 401],
    [() => Promise.reject(new Error('directory down')), 500]
  ]
  for (const [hook, status] of refusals) {
    verdict = hook
    t.equal((await api('set-override', RAISE)).statusCode, status, String(hook))
  }
  t.equal(await capacityOf(praxis), 1000)
  verdict = async () => true
  t.equal((await api('set-override', RAISE, {})).statusCode, 200)
  t.equal(await capacityOf(praxis), 5000)
})

t.test("a session cookie is no use to another site's page", async (t) => {
  const admin = { token: TOKEN, authenticate: ({ headers }) => headers.cookie === 'session=ok' }
  const { api, praxis } = await startAdmin(t, tokenFilter(), { admin })
  const session = { cookie: 'session=ok', host: 'gateway.test:8001' }
  const status = async (headers, body = RAISE) =>
    (await api('set-override', body, { ...session, ...headers })).statusCode

  for (const site of ['cross-site', 'same-site']) t.equal(await status({ 'sec-fetch-site': site }), 403)
  for (const origin of ['http://other.test', 'http://gateway.test:9', 'null'])
    t.equal(await status({ origin }), 403)
  for (const type of ['text/plain', 'application/x-www-form-urlencoded']) {
    t.equal(await status({ 'content-type': type }, JSON.stringify(RAISE)), 415)
  }
  t.equal(await capacityOf(praxis), 1000)
  t.equal(await status({ origin: 'http://gateway.test:8001' }), 200)
  t.equal(await status({ origin: 'https://public.test', 'sec-fetch-site': 'same-origin' }), 200)
  t.equal((await api('rules')).statusCode, 200, 'the token admits beside the hook')
})
