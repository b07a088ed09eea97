import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { Ajv } from 'ajv'
import t from 'tap'
import { parse } from 'yaml'
import { tokenFilter } from '../support/proxy.js'
import { kong, tokenPlugin } from './support.js'

const require = createRequire(import.meta.url)
const example = (name) => parse(readFileSync(new URL(`../../examples/${name}`, import.meta.url), 'utf8'))

// It refuses a schema with a keyword that is not standard, or one that breaks the meta-schema.
const ajv = new Ajv({
  strictSchema: true,
  strictTypes: false,
  allowMatchingProperties: true,
  inlineRefs: false,
  code: { optimize: false }
})
const [gateway, kongOnly, praxisOnly, rateLimit, tokenRateLimit] = [
  'gateway',
  'kong',
  'praxis',
  'rate_limit',
  'token_rate_limit'
].map((name) => ajv.compile(require(`fastify-praxis-rate-limit/schemas/${name}.json`)))

t.test('the emitted schemas take the examples, and values from the environment', async (t) => {
  t.ok(gateway(example('gateway.yml')) && kongOnly(example('gateway.yml')))
  t.ok(gateway(example('praxis.yml')) && praxisOnly(example('praxis.yml')))
  t.ok(
    gateway(
      kong({
        plugins: [tokenPlugin({ capacity: '${CAPACITY}' }), { name: 'jwt', enabled: false, route: null }]
      })
    )
  )
  t.ok(rateLimit({ filter: 'rate_limit', mode: 'global', rate: 1, burst: 1 }))
  t.ok(tokenRateLimit(tokenFilter()))
})

t.test('they find a mistake at any depth', async (t) => {
  const inChain = (filter) => ({
    ...example('praxis.yml'),
    filter_chains: [{ name: 'main', filters: [filter] }]
  })
  const mistakes = {
    'a nested route': kong({ services: [{ routes: [{ path: ['/'] }] }] }),
    'an unsupported plugin': kong({ plugins: [{ name: 'jwt' }] }),
    "a plugin's config": kong({
      consumers: [{ plugins: [{ name: 'rate-limiting', config: { minutes: 1 } }] }]
    }),
    'a rule': kong({ plugins: [tokenPlugin({ window: '1 hour' })] }),
    'a filter': inChain(tokenFilter({ capacty: 1 })),
    'a cluster': inChain({ filter: 'load_balancer', clusters: [{ name: 'a', endpoints: ['no-port'] }] })
  }
  for (const [name, file] of Object.entries(mistakes)) t.notOk(gateway(file), name)
  t.notOk(rateLimit({ filter: 'rate_limit', mode: 'global', rate: 1 }))
  t.notOk(tokenRateLimit(tokenFilter({ algorithm: 'leaky' })))
})
