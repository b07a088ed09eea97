import * as fc from 'fast-check'
import t from 'tap'
import { manualClock } from '../support/clock.js'
import { tokenFilter } from '../support/proxy.js'
import { startValkey } from '../support/valkey.js'
import { each, HOURLY, perSubject, startAdmin, valkeyBackend } from './support.js'

const server = await startValkey(t)
const ada = { rule: 'all', key: { subject: 'ada' } }
const METERED = {
  sliding_window: HOURLY,
  token_bucket: { algorithm: 'token_bucket', refill_rate: 0.0001 },
  calendar: { algorithm: 'calendar', period: 'year' }
}

for (const backend of ['memory', 'valkey']) {
  const start = (t, rule, filter) =>
    startAdmin(
      t,
      perSubject(rule, { backend: backend === 'valkey' ? valkeyBackend(server) : undefined, ...filter })
    )

  await t.test(backend, async (t) => {
    for (const [name, algorithm] of Object.entries(METERED)) {
      await t.test(`a reset with calls in flight leaves no negative usage: ${name}`, async (t) => {
        const { praxis, call, holdCall } = await start(t, { ...algorithm, capacity: 1000 })
        await call({ user: 'ada' })
        await call({ user: 'grace' })
        const [endCheap, endDear] = [await holdCall({ user: 'ada' }), await holdCall({ user: 'ada' })]
        const [before] = (await praxis.read(ada)).budgets
        t.hasStrict(before, { used: 30, held: 100, remaining: 870, capacity: 1000, override: null })
        t.ok(before.resets_in_ms > 0)

        t.hasStrict((await praxis.reset(ada)).budgets, [{ used: 0, held: 100, remaining: 900 }])
        await endCheap({ input: 1, output: 1 })
        t.hasStrict((await praxis.read(ada)).budgets, [{ used: 2, held: 50, remaining: 948 }])
        await endDear({ input: 30, output: 40 })
        t.hasStrict((await praxis.read(ada)).budgets, [{ used: 72, held: 0, remaining: 928 }])
        t.same(each(await praxis.read({ rule: 'all', key: { subject: 'grace' } }), 'used'), { default: 30 })
      })

      await t.test(`the largest usage and capacity are kept, and can be undone: ${name}`, async (t) => {
        const { praxis, status } = await start(t, { ...algorithm, capacity: 1000 })
        const most = Number.MAX_SAFE_INTEGER
        t.hasStrict((await praxis.setUsage({ ...ada, used: most })).budgets, [{ used: most }])
        t.equal(await status({ user: 'ada' }), 429)
        await praxis.setOverride({ ...ada, capacity: most, expires_in: '366d' })
        t.hasStrict((await praxis.reset(ada)).budgets, [{ used: 0, remaining: most }])
        t.equal(await status({ user: 'ada' }), 200)
      })
    }

    await t.test('usage that is set counts at admission', async (t) => {
      const { praxis, status } = await start(t)
      await praxis.setUsage({ ...ada, used: 951 })
      t.equal(await status({ user: 'ada' }), 429)
      await praxis.setUsage({ ...ada, used: 950 })
      t.equal(await status({ user: 'ada' }), 200)
    })

    await t.test('an override of zero shuts one key out until it is removed', async (t) => {
      const { praxis, status } = await start(t)
      const { budgets } = await praxis.setOverride({ ...ada, capacity: 0, expires_in: '1h' })
      t.hasStrict(budgets, [{ capacity: 0, configured_capacity: 1000, override: { capacity: 0 } }])
      t.same([await status({ user: 'ada' }), await status({ user: 'grace' })], [429, 200])
      t.hasStrict((await praxis.removeOverride(ada)).budgets, [{ capacity: 1000, override: null }])
      t.equal(await status({ user: 'ada' }), 200)
    })

    await t.test('money goes in and comes out in dollars', async (t) => {
      const prices = { 'gpt-test': { input: 1, output: 2 } }
      const { praxis, call } = await start(t, { ...HOURLY, unit: 'usd', capacity: 5 }, { prices })
      await call({ user: 'ada' })
      t.hasStrict((await praxis.read(ada)).budgets, [{ used: 0.00005, remaining: 4.99995, capacity: 5 }])
      const billionths = fc.integer({ min: 0, max: 1e15 })
      const roundTrip = fc.property(billionths, billionths, async (used, capacity) => {
        await praxis.setUsage({ ...ada, used: used / 1e9 })
        const { budgets } = await praxis.setOverride({ ...ada, capacity: capacity / 1e9, expires_in: '1h' })
        return budgets[0].used === used / 1e9 && budgets[0].remaining === (capacity - used) / 1e9
      })
      await t.resolves(fc.assert(roundTrip, { seed: 8, numRuns: 50 }))
    })
  })
}

t.test('an override expires', async (t) => {
  const clock = manualClock()
  const { praxis } = await startAdmin(t, tokenFilter(), { clock })
  await praxis.setOverride({ rule: 'all', capacity: 5000, expires_in: '2h' })
  clock.advance(7_199_999)
  t.same(each(await praxis.read({ rule: 'all' }), 'override'), {
    default: { capacity: 5000, expires_in_ms: 1 }
  })
  clock.advance(1)
  t.hasStrict((await praxis.read({ rule: 'all' })).budgets, [{ capacity: 1000, override: null }])
})

t.test('every change is logged, with no key part in the record', async (t) => {
  const { praxis, call, logs } = await startAdmin(
    t,
    tokenFilter({}, { name: 'llm', key: 'authenticated_subject' })
  )
  await call({ user: 'lovelace' })
  const query = { rule: 'all', key: { subject: 'lovelace' } }
  const [{ key_id }] = (await praxis.read(query)).budgets
  await praxis.reset(query, { ticket: 17 })
  await praxis.setUsage({ ...query, used: 5 })
  await praxis.setOverride({ ...query, capacity: 9, expires_in: '1h' })
  await praxis.removeOverride(query)
  await t.rejects(praxis.setUsage({ ...query, used: -1 }))

  const changes = logs.filter(({ target }) => target === 'praxis_ai::token_rate_limit::admin')
  const common = { level: 40, filter: 'llm', rule: 'all', budget: 'default', key_id }
  t.equal(changes.length, 4)
  t.hasStrict(changes, [
    { ...common, action: 'reset', before: { used: 30 }, context: { ticket: 17 } },
    { ...common, action: 'set_usage', used: 5, before: { used: 0 } },
    { ...common, action: 'set_override', capacity: 9, expires_in: '1h', before: { capacity: 1000 } },
    { ...common, action: 'remove_override', before: { capacity: 9 } }
  ])
  t.notMatch(JSON.stringify(logs), /lovelace/)
})
