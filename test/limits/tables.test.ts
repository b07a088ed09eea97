import { once } from 'node:events'
import t from 'tap'
import { open, until, uses } from '../support/proxy.js'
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
