import t from 'tap'
import { tokenFilter } from '../support/proxy.js'
import { each, HOURLY, startAdmin } from './support.js'

const budget = (name, key, more) => ({ name, key, ...HOURLY, capacity: 1000, ...more })
const start = (t, rule, filter) => startAdmin(t, tokenFilter({ reserved_tokens: 50, ...rule }, filter))
const ada = { user: 'ada', team: 'search', org: 'acme' }
const adasKey = { subject: 'ada', attributes: { team: 'search' }, headers: { 'x-org': 'acme' } }

const startLayered = (t) =>
  start(
    t,
    {
      budgets: [
        budget('own'),
        budget('calls', undefined, { unit: 'requests' }),
        { name: 'parallel', algorithm: 'concurrency', capacity: 2 },
        budget('crew', { attribute: 'team' }),
        budget('everyone', 'global')
      ]
    },
    {
      name: 'llm',
      key: 'authenticated_subject',
      budgets: [budget('all-rules')],
      hierarchy: [{ level: 'org', identity_header: 'x-org', ...HOURLY, capacity: 9000 }]
    }
  )

t.test('the list of rules says what each budget is keyed by', async (t) => {
  const [rule] = (await startLayered(t)).praxis.rules()
  t.hasStrict(rule, { filter: 'llm', rule: 'all', enforcement: 'hard', backend: 'memory' })
  t.same(
    rule.key_parts.map(({ name }) => name),
    ['subject', 'attributes.team', 'headers.x-org']
  )
  t.hasStrict(rule.budgets.slice(4), [
    { name: 'everyone', scope: 'rule', keyed_by: [], renewal: 'in any 1h', capacity: 1000 },
    { name: 'all-rules', scope: 'filter', keyed_by: ['subject'] },
    { name: 'org', scope: 'level', keyed_by: ['headers.x-org'], capacity: 9000 }
  ])
})

t.test('a look-up reads what it can, and names the parts that the rest need', async (t) => {
  const { praxis, call } = await startLayered(t)
  await call(ada)
  const report = await praxis.read({ rule: 'all', key: { subject: 'ada' } })
  t.same(each(report, 'used'), { own: 30, calls: 1, parallel: 0, everyone: 30, 'all-rules': 30 })
  t.hasStrict(report.unresolved, [
    { name: 'crew', missing: ['attributes.team'] },
    { name: 'org', missing: ['headers.x-org'] }
  ])
})

t.test("a reset that names no budget clears only this rule's budgets of this key", async (t) => {
  const { praxis, call } = await startLayered(t)
  await call(ada)
  const query = { rule: 'all', key: adasKey }
  t.same(each(await praxis.reset(query), 'used'), { own: 0, calls: 0 })
  const untouched = { parallel: 0, crew: 30, everyone: 30, 'all-rules': 30 }
  t.same(each(await praxis.read(query), 'used'), { own: 0, calls: 0, ...untouched, org: 30 })
  await praxis.reset({ ...query, budget: 'org' })
  t.same(each(await praxis.read(query), 'used'), { own: 0, calls: 0, ...untouched, org: 0 })
})

t.test('a change that is not plain is refused, and changes nothing', async (t) => {
  const { praxis, call } = await startLayered(t)
  await call(ada)
  const query = { rule: 'all', key: adasKey }
  const own = { ...query, budget: 'own' }
  const refusals = [
    ['reset', { rule: 'all' }, 'INCOMPLETE_KEY', /"own" needs subject/],
    ['reset', { rule: 'all', budget: 'org', key: { subject: 'ada' } }, 'INCOMPLETE_KEY', /headers\.x-org/],
    ['reset', { ...own, key: { subject: null } }, 'INCOMPLETE_KEY', /needs subject/],
    ['reset', { ...own, key: { subject: ' ' } }, 'INVALID_QUERY', /key\.subject/],
    ['reset', { ...query, budgett: 'own' }, 'INVALID_QUERY', /Did you mean "budget"/],
    ['reset', { ...query, key: { subjet: 'ada' } }, 'INVALID_QUERY', /Did you mean "subject"/],
    ['reset', { ...query, budget: 'crw' }, 'NOT_FOUND', /Did you mean "crew"/],
    ['reset', { ...query, rule: 'al' }, 'NOT_FOUND', /Did you mean "all"/],
    ['reset', { ...query, filter: 'lm' }, 'NOT_FOUND', /Did you mean "llm"/],
    ['reset', { ...query, budget: 'parallel' }, 'INVALID_QUERY', /concurrency/],
    ['reset', { ...query, scope: 'level' }, 'AMBIGUOUS', /Set "budget"/],
    ['reset', undefined, 'INVALID_QUERY', /query/],
    ['setUsage', { ...query, used: 1 }, 'AMBIGUOUS', /"own" \(per subject\), "calls"/],
    ['setUsage', { ...own, used: null }, 'INVALID_QUERY', /used/],
    ['setUsage', { ...own, used: NaN }, 'INVALID_QUERY', /used/],
    ['setUsage', { ...own, used: 1.5 }, 'INVALID_QUERY', /whole number/],
    ['setUsage', { ...own, used: 1e17 }, 'INVALID_QUERY', /exactly/],
    ['setOverride', { ...query, capacity: 1, expires_in: '1h' }, 'AMBIGUOUS', /one budget/],
    ['setOverride', { ...own, capacity: 1 }, 'INVALID_QUERY', /expires_in/],
    ['setOverride', { ...own, capacity: 1, expires_in: '367d' }, 'INVALID_QUERY', /at most 366d/]
  ]
  const standing = async () => [
    each(await praxis.read(query), 'used'),
    each(await praxis.read(query), 'capacity')
  ]
  const before = await standing()
  for (const [method, asked, code, message] of refusals) {
    await t.rejects(praxis[method](asked), { code: `PRAXIS_${code}`, message }, JSON.stringify(asked))
  }
  t.same(await standing(), before)
})

t.test("a rule's only budget must be named when it is wider than the key given", async (t) => {
  for (const key of ['global', { attribute: 'team' }]) {
    const { praxis, call } = await start(t, {}, { key })
    await call(ada)
    await t.rejects(praxis.reset({ rule: 'all', key: adasKey }), { code: 'PRAXIS_AMBIGUOUS' })
    const exact = key === 'global' ? {} : { attributes: adasKey.attributes }
    t.same(each(await praxis.read({ rule: 'all', key: exact }), 'used'), { default: 30 })
    t.same(each(await praxis.reset({ rule: 'all', key: exact }), 'used'), { default: 0 })
  }
})

t.test('the account of callers who lack a part is reached only with null', async (t) => {
  const { praxis, call } = await start(t, {}, { key: { header: 'x-app', missing: 'fallback' } })
  await call()
  const withApp = (value) => ({ rule: 'all', key: { headers: { 'x-app': value } } })
  await t.rejects(praxis.reset({ rule: 'all' }), { message: /headers\.x-app \(null for none\)/ })
  await t.rejects(praxis.reset(withApp('')), { code: 'PRAXIS_INVALID_QUERY' })
  t.same(each(await praxis.read(withApp(null)), 'used'), { default: 30 })
})

t.test('parts may be spelt in any way that admission takes for the same key', async (t) => {
  const key = ['model', { header: 'X-App' }, { ip: { header: 'x-forwarded-for', ipv6_prefix: 64 } }]
  const { praxis, call } = await start(t, {}, { key })
  const app = 'a'.repeat(300)
  await call({ app, 'forwarded-for': '2001:db8::1' }, 'GPT-Test')
  const parts = { model: 'gpt-TEST', headers: { 'X-APP': app }, ip: '2001:DB8:0::ffff' }
  t.same(each(await praxis.read({ rule: 'all', key: parts }), 'used'), { default: 30 })
  await t.rejects(praxis.read({ rule: 'all', key: { ...parts, ip: '10.0.0' } }), { message: /an IP address/ })
})

t.test('a capacity that depends on an attribute is never guessed', async (t) => {
  const capacity = { by: 'plan', values: { free: 100, pro: 5000 } }
  const { praxis } = await start(t, { ...HOURLY, capacity }, { key: 'authenticated_subject' })
  const read = (attributes) => praxis.read({ rule: 'all', key: { subject: 'ada', attributes } })
  t.hasStrict((await read({})).unresolved, [{ missing: ['attributes.plan'] }])
  t.match((await read({ plan: 'gold' })).unresolved, [{ message: /no capacity/ }])
  t.same(each(await read({ plan: ['free', 'pro'] }), 'capacity'), { default: 5000 })
})

t.test('rules of one name are told apart by filter, and budgets of one name by scope', async (t) => {
  const hierarchy = [{ level: 'team', identity: { attribute: 'team' }, ...HOURLY, capacity: 9000 }]
  const { praxis, call } = await startAdmin(t, [
    tokenFilter({}, { name: 'first' }),
    tokenFilter({}, { name: 'second', hierarchy, budgets: [budget('team', { attribute: 'team' })] })
  ])
  await call(ada)
  await t.rejects(praxis.read({ rule: 'all' }), { message: /"filter": "first", "second"/ })
  const query = { filter: 'second', rule: 'all', budget: 'team', key: adasKey }
  await t.rejects(praxis.reset(query), { message: /"scope": "filter", "level"/ })
  await praxis.reset({ ...query, scope: 'level' })
  t.hasStrict((await praxis.read(query)).budgets, [
    { scope: 'filter', used: 30 },
    { scope: 'level', used: 0 }
  ])
})
