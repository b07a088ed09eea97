import { readdirSync } from 'node:fs'
import t from 'tap'
import { parse } from 'yaml'
import { manualClock } from '../support/clock.js'
import { blocks, ROOT } from '../support/programs.js'
import { startProxy, until, uses } from '../support/proxy.js'

const as = (facts, path) => ({ path, headers: { 'x-facts': JSON.stringify(facts) } })

/** What each page promises of its filter. */
const PROMISES = {
  async 'money.md'(t, { post, upstream, clock }) {
    upstream.handle = uses({ output: 625_000_000 })
    t.equal((await post({ model: 'in-house-7b' }, as({ team: 'a' }))).status, 200)
    t.equal((await post({ model: 'gpt-5' }, as({ team: 'a' }))).status, 429)
    t.equal((await post({ model: 'unknown' }, as({ team: 'b' }))).status, 403)
    clock.advance(Date.parse('2030-02-01T00:00+01:00') - clock.wallNow())
    t.equal((await post({ model: 'gpt-5' }, as({ team: 'a' }))).status, 200)
  },
  async 'teams.md'(t, { post, upstream }) {
    upstream.handle = uses({ input: 1000 })
    await post({}, as({ team: 'support' }, '/v1/embeddings'))
    t.equal((await post({ max_tokens: 1e9 }, as({ team: 'support' }))).remaining, 799_900)
    t.equal((await post({ max_tokens: 1e9 }, as({ team: 'new' }))).remaining, 100_000)
  },
  async 'several-budgets.md'(t, { post, upstream }) {
    t.match(await post({ max_tokens: 40_001 }), { status: 429, text: 'output' })
    upstream.handle = () => {}
    const open = [post(), post()]
    await until(() => upstream.requests.length === 2)
    t.match(await post(), { status: 429, text: 'parallel' })
    for (const { response } of upstream.requests) response.end()
    await Promise.all(open)
  },
  async 'matching.md'(t, { post, records }) {
    await post({ model: 'gpt-5' }, as({ plan: 'pro' }))
    await post({}, as({}, '/v1/embeddings'))
    await post({ model: 'gpt-5-mini' })
    t.same(
      records.map(({ rule }) => rule),
      ['frontier', 'embeddings', 'small']
    )
    t.equal((await post({ model: 'gpt-5' })).status, 403)
    t.equal((await post({ model: 'gpt-5-mini' }, as({ plan: 'suspended' }))).status, 403)
  },
  async 'shadow.md'(t, { post, metric }) {
    t.equal((await post({ max_tokens: 60_000 })).status, 200)
    t.equal(await metric('shadow_denials_total'), 1)
  },
  async 'adaptive.md'(t, { post, records }) {
    for (let call = 0; call < 65; call++) await post({ max_tokens: 32_000 })
    t.same([records[63].estimate, records[64].estimate], [32_005, 25])
  },
  async 'waiting.md'(t, { post, upstream, clock }) {
    upstream.handle = uses({ output: 30_000 })
    await post()
    t.equal((await post({ max_tokens: 3000 })).status, 429)
    const waiting = post({ max_tokens: 995 })
    await until(() => clock.hasTimer(2000))
    clock.advance(2000)
    t.equal((await waiting).status, 200)
  },
  async 'clamping.md'(t, { post, upstream }) {
    upstream.handle = uses({ output: 9800 })
    t.equal((await post({ max_tokens: 16_000 })).headers['x-ratelimit-clamped-max-tokens'], '10000')
    t.equal((await post({ max_tokens: 16_000 })).status, 429)
  }
}

for (const page of readdirSync(`${ROOT}docs/recipes`)) {
  for (const block of blocks(`docs/recipes/${page}`, 'yaml')) {
    t.test(`${page} does what it says`, async (t) => {
      const clock = manualClock()
      const proxy = await startProxy(t, {
        filters: [parse(block)],
        clock,
        subject: () => 'user-1',
        attributes: ({ headers }) => JSON.parse(headers['x-facts'] ?? '{}')
      })
      await PROMISES[page](t, { ...proxy, clock })
    })
  }
}
