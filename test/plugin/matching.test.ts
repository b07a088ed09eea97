import t from 'tap'
import { send, startProxy } from '../support/proxy.js'

/** Gives the rule that a call met, or its status when it met none. */
async function matcher(t, matches, filter = {}) {
  const budget = { algorithm: 'sliding_window', window: '1h', capacity: 1e6 }
  const rules = Object.entries(matches).map(([name, match]) => ({ name, match, ...budget }))
  const { url, records } = await startProxy(t, {
    filters: [{ filter: 'token_rate_limit', rules, ...filter }],
    subject: ({ headers }) => headers['x-user'],
    attributes: ({ headers }) => ({ plan: headers['x-plan'], groups: headers['x-groups']?.split(' ') })
  })
  return async (call = {}) => {
    const { status } = await send(url, { body: {}, ...call })
    return records.pop()?.rule ?? status
  }
}

t.test('the first rule that matches wins, and no match is not limited', async (t) => {
  const ruleFor = await matcher(t, {
    both: { headers: { 'X-Test': '1', 'x-b': '2' } },
    put: { methods: ['put'] },
    b: { headers: { 'x-b': '2' } },
    test: { headers: { 'X-Test': '1' } }
  })
  t.equal(await ruleFor({ headers: { 'x-test': '1', 'X-B': '2' } }), 'both')
  t.equal(await ruleFor({ method: 'PUT', headers: { 'x-b': '2' } }), 'put')
  t.equal(await ruleFor({ headers: { 'x-test': ['1', 'other'] } }), 'test')
  t.equal(await ruleFor({ headers: { 'x-test': '11' } }), 200)
})

t.test('on_no_match: reject refuses what no rule covers, but not free calls', async (t) => {
  const ruleFor = await matcher(t, { a: { headers: { 'x-a': '1' } } }, { on_no_match: 'reject' })
  t.equal(await ruleFor(), 403)
  t.equal(await ruleFor({ method: 'GET', path: '/v1/models', body: undefined }), 200)
})

t.test('attributes and models match by list and glob', async (t) => {
  const ruleFor = await matcher(t, {
    pro: { attributes: { plan: ['pro', 'max'] }, models: ['gpt-5*', '*-opus-*'] },
    staff: { attributes: { groups: 'staff' } },
    rest: {}
  })
  const pro = { 'x-plan': 'max' }
  t.equal(await ruleFor({ headers: pro, body: { model: 'GPT-5-mini' } }), 'pro')
  t.equal(await ruleFor({ headers: pro, body: { model: 'claude-opus-4' } }), 'pro')
  t.equal(await ruleFor({ headers: { ...pro, 'x-model': 'gpt-5' }, body: { model: 'gpt-4' } }), 'rest')
  t.equal(await ruleFor({ body: { model: 'gpt-5' } }), 'rest')
  t.equal(await ruleFor({ headers: { 'x-groups': 'users staff' } }), 'staff')
  t.equal(
    await ruleFor({ headers: pro, body: '{"model":"gpt-5",' }),
    400,
    'a broken body is no way past a rule'
  )
  t.equal(await ruleFor({ headers: pro, body: Buffer.from('\ufeff{"model":"gpt-5"}', 'utf16le') }), 415)
})

t.test('a path spelt another way meets the same rule', async (t) => {
  const paths = ['/v1/chat/completions', '/v1/images/*']
  const ruleFor = await matcher(t, { listed: { paths } })
  const spellings = [
    '/v1/chat/completions?a=1',
    '/v1/chat/%63ompletions',
    '/v1/chat%2Fcompletions',
    '/v1//chat///completions',
    '/v1/./x/../chat/completions',
    '/v1/x/%2e%2e/chat/completions',
    '/V1/Chat/Completions/',
    '/v1/chat/completions;a=1',
    '/v1/;a/chat/x/..;b/completions/;c',
    '/v1/images/generations'
  ]
  for (const path of spellings) t.equal(await ruleFor({ path }), 'listed', path)
  t.equal(await ruleFor({ path: '/v1/chat/completions2' }), 200)
})

t.test('CEL sees the request and the identity', async (t) => {
  const cel =
    'method == "POST" && path.endsWith("/completions") && model.startsWith("gpt") && subject == "u1" && ' +
    '"staff" in attributes.groups && headers["x-a"] == "1"'
  const ruleFor = await matcher(t, { cel: { cel }, rest: {} })
  const headers = { 'x-user': 'u1', 'x-groups': 'staff', 'x-a': '1' }
  t.equal(await ruleFor({ headers, body: { model: 'gpt-5' } }), 'cel')
  t.equal(await ruleFor({ headers, body: { model: 'o3' } }), 'rest')
})

t.test('an expression that fails never lets a request through unmetered', async (t) => {
  for (const cel of ['int(headers["x-n"]) > 5', 'attributes.plan']) {
    const call = { headers: { 'x-n': 'many', 'x-plan': 'text' } }
    t.equal(await (await matcher(t, { cel: { cel } }))(call), 403)
    t.equal(await (await matcher(t, { cel: { cel }, rest: {} }))(call), 'rest')
  }
  t.equal(
    await (
      await matcher(t, { cel: { cel: 'int(headers["x-n"]) > 5' } })
    )({ headers: { 'x-n': '1' } }),
    200
  )
})
