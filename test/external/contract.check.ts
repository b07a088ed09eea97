// Loads the example block of each Praxis filter page as it is written. CONTRACT_DIR names their folder.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { parse } from 'yaml'
import { startProxy } from '../support/proxy.js'
import { startValkey } from '../support/valkey.js'

const folder = process.env.CONTRACT_DIR
if (!folder) throw new Error('Set CONTRACT_DIR to the folder of the Praxis filter pages')
const page = (name) => readFileSync(join(folder, `${name}.txt`), 'utf8')

t.test('both example blocks load and limit, and every metric that the pages name exists', async (t) => {
  process.env.TOKEN_RATE_LIMIT_VALKEY_URL = (await startValkey(t)).url
  const pages = ['rate_limit', 'token_rate_limit'].map(page)
  const filters = pages.map((text) => parse(text.slice(text.search(/^filter: /m))))
  const { post, registry } = await startProxy(t, { filters, subject: () => 'user-1' })

  const call = (app) => post({ model: 'm', max_tokens: 1000 }, { headers: { 'x-app-id': app } })
  t.has(await call('alpha'), { remaining: 100_000 - 1200, headers: { 'x-ratelimit-limit': '200' } })
  t.has(await call('beta'), { remaining: 50_000 - 200 })

  for (const [, name, labels] of pages.join('\n').matchAll(/(praxis_\w+)\{([a-z,]+)/g)) {
    t.same(registry.getSingleMetric(name)?.labelNames, labels.split(','), name)
  }
})
