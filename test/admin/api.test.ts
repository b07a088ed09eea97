import { Ajv } from 'ajv'
import Fastify from 'fastify'
import t from 'tap'
import { Activity } from '../../lib/admin/activity.js'
import praxisAdmin from '../../lib/admin/index.js'
import { Metrics } from '../../lib/telemetry/metrics.js'
import * as schemas from '../../schemas/admin.js'
import { manualClock } from '../support/clock.js'
import { uses } from '../support/proxy.js'
import { each, HOURLY, perSubject, startAdmin, TOKEN } from './support.js'

const ajv = new Ajv()
const ada = { rule: 'all', key: { subject: 'lovelace' } }

t.test('each route does its job, and answers as its schema says', async (t) => {
  const capacity = { by: 'team', values: { search: 20 }, default: 5 }
  const budgets = [{ name: 'month', unit: 'usd', algorithm: 'calendar', period: 'month', capacity }]
  const prices = { '*': { input: 1, output: 1 } }
  const { api, call, logs } = await startAdmin(t, perSubject({}, { budgets, prices }))
  await call({ user: 'lovelace' })
  const steps = [
    ['rules', undefined, 'ruleList', { rules: [{ rule: 'all', budgets: [{}, { capacity }] }] }],
    ['activity?rule=all', undefined, 'activityReport', { step_ms: 2000 }],
    ['read', ada, 'keyReport', { budgets: [{ used: 30 }], unresolved: [{ name: 'month' }] }],
    ['set-usage', { ...ada, used: 7 }, 'keyReport', { budgets: [{ used: 7 }] }],
    ['reset', ada, 'keyReport', { budgets: [{ used: 0 }] }],
    ['set-override', { ...ada, capacity: 9, expires_in: '1h' }, 'keyReport', { budgets: [{ capacity: 9 }] }],
    ['remove-override', ada, 'keyReport', { budgets: [{ capacity: 1000 }] }],
    ['read', { ...ada, rule: 'none' }, 'adminError', { code: 'PRAXIS_NOT_FOUND' }]
  ]
  for (const [path, body, schema, expected] of steps) {
    const answer = (await api(path, body)).json()
    t.hasStrict(answer, expected, path)
    t.ok(ajv.validate(schemas[schema], answer), ajv.errorsText())
  }
  t.equal(logs.filter(({ context }) => context?.via === 'admin_api' && context.request_id).length, 4)
  t.notMatch(JSON.stringify(logs), /lovelace|night\+shift/)
})

t.test('a bad body is refused, changes nothing and stays out of the log', async (t) => {
  const { api, call, praxis, logs } = await startAdmin(t, perSubject())
  await call({ user: 'lovelace' })
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
  const bodies = [
    ['set-usage', { ...ada, used: null }, 400],
    ['set-usage', { ...ada, used: false }, 400],
    ['reset', { ...ada, budgets: ['other'] }, 400],
    ['reset', { rule: 'all', key: 'lovelace' }, 400],
    ['reset', [ada], 400],
    ['reset', 'null', 400],
    ['reset', '{"key": lovelace', 400],
    ['reset', `{"rule":"all","key":${'['.repeat(30_000)}${']'.repeat(30_000)}}`, 400],
    ['reset', { ...ada, rule: 'x'.repeat(70_000) }, 413]
  ]
  for (const [path, body, status] of bodies) t.equal((await api(path, body, headers)).statusCode, status)
  t.same(each(await praxis.read(ada), 'used'), { default: 30 })
  t.notMatch(JSON.stringify(logs), /lovelace/)
})

t.test('the filters that it manages do not limit it', async (t) => {
  const rateLimit = { filter: 'rate_limit', mode: 'global', rate: 0.001, burst: 1 }
  const { app, api, status } = await startAdmin(t, [rateLimit, perSubject()])
  t.same([await status(), await status()], [401, 429])
  for (const url of ['/admin/', '/admin/assets/main.js']) t.equal((await app.inject(url)).statusCode, 200)
  t.equal((await api('read', ada)).statusCode, 200)
})

t.test('it serves another app, under any prefix, and leaves that app as it was', async (t) => {
  const { praxis } = await startAdmin(t, perSubject())
  for (const prefix of ['', '/ops/limits', '/ops/']) {
    const app = Fastify()
    t.teardown(() => app.close())
    await app.register(praxisAdmin, { prefix, praxis, token: TOKEN })
    app.post('/echo', ({ body }) => body)
    const base = prefix.replace(/\/$/, '')
    const rules = await app.inject({
      url: `${base}/api/rules`,
      headers: { authorization: `Bearer ${TOKEN}` }
    })
    t.equal(rules.json().rules.length, 1)
    t.match((await app.inject(`${base}/`)).headers['content-security-policy'], /default-src 'none'/)
    const echo = await app.inject({
      method: 'POST',
      url: '/echo',
      body: 'hi',
      headers: { 'content-type': 'text/plain' }
    })
    t.same([echo.body, echo.headers['content-security-policy']], ['hi', undefined])
  }
})

t.test('the history gives what each figure grew by in each step, for ten minutes', async (t) => {
  const rule = (name, more) => ({
    name,
    match: { attributes: { plan: name } },
    ...HOURLY,
    capacity: 100,
    reserved_tokens: 50,
    ...more
  })
  const { praxis, registry, call } = await startAdmin(
    t,
    {
      filter: 'token_rate_limit',
      on_no_match: 'reject',
      hierarchy: [{ level: 'user', identity: 'authenticated_subject', ...HOURLY, capacity: 1000 }],
      rules: [
        rule('paid'),
        rule('trial', { enforcement: 'shadow' }),
        rule('lax', { enforcement: 'soft', over_quota: { headers: { 'x-over': 'yes' } } })
      ]
    },
    { handle: uses({ input: 10, cached_input: 5, output: 20, reasoning: 25 }) }
  )
  const clock = manualClock()
  await call({ user: 'early', plan: 'lax' })
  const activity = new Activity(() => praxis.rules(), Metrics.of(registry), clock)
  const series = await registry.metrics()

  for (const plan of ['paid', 'paid', 'trial', 'trial', 'lax']) await call({ user: 'ada', plan })
  clock.advance(2000)
  await praxis.setUsage({ rule: 'lax', budget: 'user', key: { subject: 'ada' }, used: 1000 })
  await call({ user: 'ada', plan: 'lax' })
  clock.advance(2000)
  t.strictSame(activity.report('paid').series, {
    input: [10, 0],
    cached_input: [5, 0],
    cache_write: [0, 0],
    output: [20, 0],
    reasoning: [25, 0],
    admitted: [1, 0],
    denied: [1, 0],
    hierarchy_denied: [0, 1],
    soft_over_quota: [0, 0],
    shadow_denied: [0, 0],
    estimated: [50, 0],
    actual: [60, 0]
  })
  t.hasStrict(activity.report('lax').series, { admitted: [0, 0], soft_over_quota: [1, 0] })
  t.same(activity.report().rules, [
    { rule: 'paid', admitted: 1, denied: 1, shadow_denied: 0 },
    { rule: 'trial', admitted: 1, denied: 0, shadow_denied: 1 }
  ])
  t.notMatch(series, /shadow_denials_total\{rule="paid"/, 'it starts no series of its own')

  clock.advance(600_000)
  t.same([activity.report().times.length, activity.report().rules], [300, []])
  activity.close()
  t.equal(clock.pendingTimers(), 0)
})
