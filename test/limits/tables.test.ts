import { once } from 'node:events'
import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { UsageHistory } from '../../lib/token-limit/usage-history.js'
import { valkeyBackend } from '../admin/support.js'
import { kong, serve } from '../gateway/support.js'
import { counts } from '../support/provider-fixtures.js'
import { open, startProxy, tokenFilter, until, uses } from '../support/proxy.js'
import { readRecords, valkeyOptions } from '../support/valkey-ledger.js'
import { startValkey } from '../support/valkey.js'
import { MIB, runCapped, startCapped } from './capped.js'

const fill = (t, heapMb, ...args) =>
  runCapped(t, ['test/limits/fill-table.js', ...args], { heapMb, residentMb: heapMb + 200 })

for (const backend of ['memory', 'valkey']) {
  t.test(`${backend}: a budget takes 100,000 keys and 200,000 open calls, and no more`, async (t) => {
    const store = backend === 'valkey' ? [(await startValkey(t)).url] : []
    t.equal(await fill(t, 96, 'keys', ...store), '100000 key_capacity')
    t.equal(await fill(t, 256, 'reservations', ...store), '200000 reservation_capacity')
  })
}

for (const [name, most, config] of [
  ['rate_limit', 200_000, { mode: 'per_ip', rate: 1, burst: 9 }],
  ['rate-limiting', 1_000_000, { hour: 9, limit_by: 'ip', policy: 'local' }]
]) {
  t.test(`${name} counts ${most} addresses, and a new one then gets 429`, async (t) => {
    const opened = t.capture(MemoryLedger.prototype, 'open', MemoryLedger.prototype.open)
    const { get } = await serve(t, kong({ plugins: [{ name, config }] }), { trustProxy: true })
    // All but the last go straight into the filter's own budget, as so many requests would take minutes.
    const { receiver: ledger, returned: budget } = opened().at(-1)
    for (let n = 1; n < most; n++)
      ledger.charge([{ budget, key: String(n), capacity: 9, amount: 1, enforcement: 'hard' }])
    const from = async (address) => (await get('/', { 'x-forwarded-for': address })).status
    t.strictSame([await from('192.0.2.1'), await from('192.0.2.2'), await from('192.0.2.1')], [200, 429, 200])
  })
}

t.test('an adaptive rule learns 256 models, with names of up to 256 characters', async (t) => {
  const history = new UsageHistory()
  const learn = (model) => {
    for (let n = 0; n < 64; n++) history.record(model, counts({ output: 7 }), 1)
  }
  const models = Array.from({ length: 257 }, (_, n) => String(n).padEnd(256, 'm'))
  const unknown = () => models.filter((model) => !history.of(model))
  const tooLong = 'm'.repeat(257)
  for (const model of [...models.slice(0, 256), tooLong]) learn(model)
  t.equal(history.of(tooLong), undefined)
  t.strictSame(unknown(), [models[256]])
  learn(models[0])
  learn(models[256])
  t.strictSame(unknown(), [models[1]], 'the one unused for longest is forgotten')
})

t.test('a stored record has the first 256 characters of the model and the request id', async (t) => {
  const store = await startValkey(t)
  const backend = valkeyBackend(store)
  const [model, id] = ['m'.repeat(256), 'i'.repeat(256)]
  const filters = [tokenFilter({}, { backend, usage_records: {} })]
  const { post } = await startProxy(t, { filters, server: { genReqId: () => `${id}x` } })
  await until(async () => (await post({ model: `${model}x` })).status === 200)
  const options = valkeyOptions(store, { namespace: backend.namespace })
  t.hasStrict(await until(async () => (await readRecords(options, 'usage'))[0]), { model, request_id: id })
})

t.test('the usage command sums 200,000 groups, and refuses one more', async (t) => {
  t.match(await fill(t, 192, 'groups'), /^200000 There are more than 200000 groups/)
})

t.test('1,000 calls wait for their turn and are served, and the next gets 429', async (t) => {
  const rule = { algorithm: 'concurrency', capacity: 1, window: undefined, max_wait: '10m' }
  const { url, upstream, staysUnder } = await startCapped(t, rule)
  upstream.handle = () => {}
  const statuses = []
  const calls = Array.from({ length: 1002 }, async () => {
    const [response] = await once(open(url, { body: {} }), 'response')
    statuses.push(response.resume().statusCode)
  })
  await until(() => statuses.length > 0 && upstream.requests.length > 0)
  upstream.handle = uses({ input: 1 })
  upstream.requests[0].response.end()
  await Promise.all(calls)
  t.strictSame(statuses, [429, ...Array(1001).fill(200)])
  await staysUnder(t, 300)
})

t.test('the names of models and paths that clients invent are not kept', async (t) => {
  const filter = { key: { model: {} }, prices: { 'gpt-*': { input: 1, output: 1 } } }
  const { post, probe, upstream } = await startCapped(t, { estimation: { strategy: 'adaptive' } }, filter)
  const padding = 'x'.repeat(50_000)
  async function heapAfter(from, to) {
    for (let n = from; n < to; n += 10) {
      const call = (name) =>
        post(
          { model: `gpt-with-a-long-name-${name}`, padding },
          { path: `/a-long-prefix-${name}/v1/messages?${padding.slice(-10_000)}` }
        )
      await Promise.all(Array.from({ length: 10 }, (_, offset) => call(n + offset)))
      upstream.requests.length = 0
    }
    return (await probe()).heapBytes
  }
  const before = await heapAfter(0, 20)
  const growth = (await heapAfter(20, 500)) - before
  t.ok(growth < 6 * MIB, `a name holds on to no request: the heap grew by ${growth} bytes`)
})
