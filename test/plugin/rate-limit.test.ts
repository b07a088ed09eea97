import * as fc from 'fast-check'
import t from 'tap'
import praxisRateLimit from '../../lib/index.js'
import { manualClock } from '../support/clock.js'
import { createApp, startProxy } from '../support/proxy.js'

async function limited(t, fields, server) {
  const clock = manualClock()
  const parts = createApp(t, server)
  const filters = [{ filter: 'rate_limit', mode: 'per_ip', rate: 1, burst: 1, ...fields }]
  await parts.app.register(praxisRateLimit, { ...parts.options, clock, filters })
  parts.app.get('/', async () => 'ok')
  const get = (remoteAddress = '10.0.0.1', headers = {}) =>
    parts.app.inject({ url: '/', remoteAddress, headers })
  const statuses = async (...addresses) => {
    const found = []
    for (const address of addresses) found.push((await get(address)).statusCode)
    return found
  }
  return { ...parts, clock, get, statuses }
}

t.test('the headers describe the bucket, and a client that waits as told is let in', async (t) => {
  const { get, clock, metric } = await limited(t, { rate: 0.25, burst: 2 })
  const now = clock.wallNow() / 1000
  const describe = ({ statusCode, headers }) => [
    statusCode,
    ...['limit', 'remaining', 'reset'].map((name) => Number(headers[`x-ratelimit-${name}`])),
    headers['retry-after']
  ]
  t.strictSame(describe(await get()), [200, 2, 1, now, undefined])
  t.strictSame(describe(await get()), [200, 2, 0, now + 4, undefined])
  clock.advance(1000)
  const refused = await get()
  t.strictSame(describe(refused), [429, 2, 0, now + 4, '3'])
  t.match(refused.json(), { error: { code: 'rate_limit_exceeded' } })
  clock.advance(3000)
  t.equal((await get()).statusCode, 200)
  t.equal(await metric('praxis_rate_limit_limited_total', { shadow: 'false' }), 1)
})

t.test('the next token is there by the time that the reset header names', async (t) => {
  const { get, clock } = await limited(t)
  clock.advance(900)
  const reset = Number((await get()).headers['x-ratelimit-reset'])
  clock.advance(reset * 1000 - clock.wallNow())
  t.equal((await get()).statusCode, 200)
})

t.test('global mode has one bucket, and burst may be below rate', async (t) => {
  const { statuses } = await limited(t, { mode: 'global', rate: 100 })
  t.same(await statuses('10.0.0.1', '10.0.0.2'), [200, 429])
})

t.test('every spelling of an address is one key', async (t) => {
  const { statuses } = await limited(t)
  t.same(await statuses('10.0.0.1', '::ffff:10.0.0.1', '::FFFF:a00:1', '10.0.0.2'), [200, 429, 429, 200])
  t.same(
    await statuses('2001:db8::1', '2001:0DB8:0:0:0:0:0:0001', '2001:db8::1%eth0', '2001:db8::2'),
    [200, 429, 429, 200]
  )
})

t.test('IPv6 addresses share a bucket exactly when they share the prefix', async (t) => {
  const text = (bits) => bits.toString(16).padStart(32, '0').match(/.{4}/g).join(':')
  const address = fc.bigInt({ min: 1n << 125n, max: (1n << 128n) - 1n })
  const property = fc.property(
    address,
    fc.integer({ min: 1, max: 128 }),
    fc.nat(124),
    async (bits, prefix, bit) => {
      const { statuses, app } = await limited({ teardown() {} }, { ipv6_prefix_len: prefix })
      const [, second] = await statuses(text(bits), text(bits ^ (1n << BigInt(bit))))
      await app.close()
      return second === (bit < 128 - prefix ? 429 : 200)
    }
  )
  await t.resolves(fc.assert(property, { seed: 6, numRuns: 60 }))
})

t.test('X-Forwarded-For counts only from a trusted proxy', async (t) => {
  for (const [trustProxy, expected] of [
    [false, 429],
    [true, 200]
  ]) {
    const { get } = await limited(t, {}, { trustProxy })
    await get('10.0.0.1', { 'x-forwarded-for': '192.0.2.1' })
    t.equal((await get('10.0.0.1', { 'x-forwarded-for': '192.0.2.2' })).statusCode, expected)
  }
  const { get } = await limited(t, {}, { trustProxy: true })
  t.equal((await get('10.0.0.1', { 'x-forwarded-for': 'invented' })).statusCode, 429, 'no address, no bucket')
})

t.test('a full table refuses new clients until a bucket has refilled', async (t) => {
  const { statuses, get, clock } = await limited(t, { max_keys: 2, burst: 2 })
  t.same(await statuses('10.0.0.1', '10.0.0.2', '10.0.0.3', '10.0.0.1'), [200, 200, 429, 200])
  t.match((await get('10.0.0.4')).headers, { 'x-ratelimit-remaining': '0', 'retry-after': '1' })
  clock.advance(2000)
  t.same(await statuses('10.0.0.3', '10.0.0.4'), [200, 200])
})

t.test('shadow rejects nothing, and counts and logs what it would have', async (t) => {
  const { statuses, get, metric, logs } = await limited(t, { shadow: true, max_keys: 1 })
  t.same(await statuses('10.0.0.1', '10.0.0.1', '10.0.0.2'), [200, 200, 200])
  const { headers } = await get()
  t.same([headers['x-ratelimit-remaining'], headers['retry-after']], ['0', undefined])
  t.equal(await metric('praxis_rate_limit_limited_total', { shadow: 'true' }), 3)
  const decisions = logs.filter(({ shadow }) => shadow)
  t.same(
    decisions.map(({ outcome }) => outcome),
    ['budget_exhausted', 'key_capacity', 'budget_exhausted']
  )
  t.notMatch(JSON.stringify(decisions), '10.0.0')
})

t.test("our headers win over the upstream's, and the tightest filter's are sent", async (t) => {
  const { post } = await startProxy(t, {
    filters: [
      { filter: 'rate_limit', mode: 'global', rate: 1, burst: 50 },
      { filter: 'rate_limit', mode: 'per_ip', rate: 1, burst: 5 }
    ],
    handle: (_request, response) => response.setHeader('x-ratelimit-limit', '9999').end()
  })
  t.has((await post()).headers, { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '4' })
})
