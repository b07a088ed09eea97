import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { startProxy, tokenFilter, uses } from '../support/proxy.js'

const hourly = (capacity) => ({ algorithm: 'sliding_window', window: '1h', capacity })
const org = (capacity) => ({ level: 'org', identity_header: 'X-Org', ...hourly(capacity) })
const team = (capacity) => ({ level: 'team', identity: { attribute: 'team' }, ...hourly(capacity) })
const user = (capacity) => ({ level: 'user', identity: 'authenticated_subject', ...hourly(capacity) })

onEachBackend(t, (t, backend) => {
  async function levels(t, hierarchy, rule = {}, handle = uses({ input: 100 })) {
    const proxy = await startProxy(t, {
      filters: [
        tokenFilter({ capacity: 10_000, reserved_tokens: 100, ...rule }, { hierarchy, backend: backend() })
      ],
      subject: ({ headers }) => headers['x-user'],
      attributes: ({ headers }) => ({ team: headers['x-team'] }),
      handle
    })
    const call = (path) => {
      const [org, team, user] = path.split('/')
      return proxy.post({}, { headers: { 'x-org': org, 'x-team': team, 'x-user': user } })
    }
    return { ...proxy, call }
  }

  t.test('each level refuses by itself, and a refusal takes nothing from the others', async (t) => {
    const { call, metric, logs } = await levels(t, [org(300), team(200), user(100)])
    const steps = [
      ['acme/search/u1'],
      ['acme/search/u1', 'user'],
      ['acme/search/u2'],
      ['acme/search/u3', 'team'],
      ['acme/ads/u3'],
      ['acme/ads/u4', 'org'],
      ['other/search/u4']
    ]
    for (const [path, refuser] of steps) {
      const { status, text } = await call(path)
      t.equal(status, refuser ? 429 : 200, path)
      if (refuser) t.match(text, `the ${refuser} budget`)
    }
    for (const level of ['org', 'team', 'user']) {
      const rule = `hierarchy:${level}`
      t.equal(await metric('requests_total', { rule, result: 'denied' }), 1)
      t.equal(await metric('requests_total', { rule, result: 'admitted' }), 4)
      t.equal(await metric('tokens_reconciled_total', { rule }), 400)
    }
    t.equal(await metric('requests_total', { rule: 'all' }), 4)
    t.same(
      logs.flatMap((line) => line.hierarchy_level ?? []),
      ['user', 'team', 'org']
    )
  })

  t.test('the smaller budget holds, in whichever order the levels are written', async (t) => {
    for (const hierarchy of [
      [user(3000), org(100)],
      [org(100), user(3000)]
    ]) {
      const { call } = await levels(t, hierarchy, { reserved_tokens: 10 }, uses({ input: 120 }))
      t.has(await call('acme//u1'), { status: 200, remaining: 90 })
      t.equal((await call('acme//u1')).status, 429)
    }
  })

  t.test("the rule's refusal takes nothing from the levels", async (t) => {
    const { call, metric } = await levels(t, [org(1000)], { capacity: 100 })
    t.same([(await call('acme//')).status, (await call('acme//')).status], [200, 429])
    t.equal(await metric('budget_remaining', { rule: 'hierarchy:org' }), 900)
  })

  t.test('a missing identity is a 401, counted under its level', async (t) => {
    const { call, metric } = await levels(t, [org(300), team(200), user(100)])
    for (const [level, path] of Object.entries({
      org: '/search/u1',
      team: 'acme//u1',
      user: 'acme/search/'
    })) {
      t.equal((await call(path)).status, 401)
      t.equal(await metric('unauthenticated_total', { rule: `hierarchy:${level}` }), 1)
    }
    t.equal(await metric('requests_total'), 0)
  })

  t.test('levels stay hard and are charged under a soft or shadow rule', async (t) => {
    for (const lenient of [
      { enforcement: 'soft', over_quota: { include_used: true } },
      { enforcement: 'shadow' }
    ]) {
      const { call, metric } = await levels(t, [org(300)], { capacity: 100, ...lenient })
      const statuses = []
      for (let count = 0; count < 4; count++) statuses.push((await call('acme//')).status)
      t.same(statuses, [200, 200, 200, 429])
      t.equal(await metric('tokens_reconciled_total', { rule: 'hierarchy:org' }), 300)
      t.equal(await metric('tokens_reconciled_total', { rule: 'all' }), 100)
    }
  })
})
