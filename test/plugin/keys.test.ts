import * as fc from 'fast-check'
import t from 'tap'
import { send, startProxy, tokenFilter } from '../support/proxy.js'

/** Each budget has room for one call, so a 429 shows that two calls had one key. */
async function keyed(t, key, rule = {}) {
  const proxy = await startProxy(t, {
    filters: [tokenFilter({ capacity: 30, reserved_tokens: 30, ...rule }, { key })],
    subject: ({ headers }) => headers['x-user'],
    attributes: ({ headers }) => JSON.parse(headers['x-facts'] ?? '{}')
  })
  const statuses = async (...calls) => {
    const found = []
    for (const { body = {}, path, ...headers } of calls)
      found.push((await send(proxy.url, { body, path, headers })).status)
    return found
  }
  return { ...proxy, statuses }
}

const facts = (attributes) => ({ 'x-facts': JSON.stringify(attributes) })
const forwarded = (value) => ({ 'x-forwarded-for': value })

t.test('every spelling of a dimension splits the budget by it', async (t) => {
  const dimensions = [
    [(value) => ({ 'x-user': value }), 401, ['authenticated_subject', { type: 'authenticated_subject' }]],
    [(value) => ({ body: { model: value } }), 400, ['model', { model: {} }, { type: 'model' }]],
    [(value) => ({ 'x-m': value }), 400, [{ model: { header: 'X-M' } }, { type: 'model', header: 'x-m' }]],
    [
      (value) => ({ 'x-t': value }),
      400,
      [{ header: 'X-T' }, { header: { name: 'x-t' } }, { type: 'header', name: 'x-t' }]
    ],
    [(value) => facts({ team: value }), 400, [{ attribute: 'team' }, { type: 'attribute', name: 'team' }]]
  ]
  for (const [call, missingStatus, spellings] of dimensions) {
    for (const key of spellings.flatMap((spelling) => [spelling, [spelling], { dimensions: [spelling] }])) {
      const { statuses } = await keyed(t, key)
      const found = await statuses(call('a'), call('b'), call('a'), {}, call(' '))
      t.same(found, [200, 200, 429, missingStatus, missingStatus], JSON.stringify(key))
    }
  }
  for (const key of [undefined, 'global', ['global'], { type: 'global' }, 'ip', { ip: {} }, { type: 'ip' }]) {
    const { statuses } = await keyed(t, key)
    t.same(await statuses(forwarded('192.0.2.1'), forwarded('192.0.2.2')), [200, 429], JSON.stringify(key))
  }
})

t.test('a forwarding header is read from the right, past the trusted hops', async (t) => {
  const { statuses } = await keyed(t, { ip: { header: 'x-forwarded-for', trusted_hops: 1, ipv6_prefix: 64 } })
  const calls = [
    ['192.0.2.1, 10.0.0.1', 200],
    ['198.51.100.7, 192.0.2.1:4711, 10.0.0.2', 429],
    [['::ffff:192.0.2.1', '10.0.0.1'], 429],
    ['2001:db8::1, 10.0.0.1', 200],
    ['[2001:DB8::2]:443, 10.0.0.1', 429],
    ['10.0.0.1', 400],
    ['unknown, 10.0.0.1', 400]
  ]
  for (const [value, status] of calls) t.same(await statuses(forwarded(value)), [status], String(value))
  t.same(await statuses({}, {}), [200, 429], 'without the header it is the peer')
})

t.test('missing: fallback leaves the part out, and the innermost setting wins', async (t) => {
  const shared = await keyed(t, { header: 'x-t', missing: 'fallback' })
  t.same(await shared.statuses({}, {}, { 'x-t': 'a' }), [200, 429, 200])
  const dimensions = [{ header: 'x-a' }, { header: { name: 'x-b', missing: 'reject' } }]
  const mixed = await keyed(t, { dimensions, missing: 'fallback' })
  t.same(await mixed.statuses({ 'x-b': '1' }, { 'x-a': '1' }), [200, 400])
})

t.test('parts cannot run together, short or long', async (t) => {
  const { statuses } = await keyed(t, {
    dimensions: [{ attribute: 'a' }, { attribute: 'b' }],
    missing: 'fallback'
  })
  const piece = fc.constantFrom('a', ':', ';', '=', '1', 'attribute:b=1:', 'x'.repeat(200))
  const value = fc.array(piece, { maxLength: 3 }).map((pieces) => pieces.join(''))
  const seen = new Set()
  const property = fc.property(value, value, async (a, b) => {
    const expected = seen.has(JSON.stringify([a, b])) ? 429 : 200
    seen.add(JSON.stringify([a, b]))
    return (await statuses(facts({ a, b })))[0] === expected
  })
  await t.resolves(fc.assert(property, { seed: 3, numRuns: 300, endOnFailure: true }))
})

t.test('a client cannot invent a fresh budget for the same model', async (t) => {
  const { statuses } = await keyed(t, 'model')
  const calls = [
    { body: { model: 'm' } },
    { body: { model: 'm' }, 'x-model': 'other' },
    { body: { model: ' M ' } },
    { body: '{"model":"other","model":"m"}' },
    { body: { model: 'other' }, path: '/v1beta/models/m:generateContent' },
    { body: { model: 'other' }, path: '/model/m/converse' },
    { body: '{"model":"m",', 'x-model': 'other' },
    { body: { model: 'other', MoDel: 'm' }, 'x-model': 'other' }
  ]
  t.same(await statuses(...calls), [200, 429, 429, 400, 429, 429, 400, 400])
})

t.test('a repeated header counts by its first line', async (t) => {
  const { statuses } = await keyed(t, { header: 'x-t' })
  t.same(await statuses({ 'x-t': 'a' }, { 'x-t': ['a', 'b'] }, { 'x-t': 'a, b' }), [200, 429, 200])
})

t.test('a part that is too long or has several values is invalid', async (t) => {
  const { statuses } = await keyed(t, { attribute: 'team' })
  const teams = ['x'.repeat(2048), 'x'.repeat(2049), ['a', 'b'], ['ab'], 'ab']
  t.same(await statuses(...teams.map((team) => facts({ team }))), [200, 400, 400, 200, 429])
})

t.test("a rule's own key replaces the filter's, and a rejection never shows the key", async (t) => {
  const { statuses, post } = await keyed(t, 'authenticated_subject', { key: { header: 'x-t' } })
  t.same(await statuses({ 'x-t': 'secret-tenant' }), [200])
  const refused = await post({}, { headers: { 'x-t': 'secret-tenant' } })
  t.match(refused.json().error.message, 'rule "all"')
  t.notMatch(refused.text, 'secret-tenant')
})
