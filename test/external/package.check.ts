// Installs the package into new projects, as users do. It needs the npm registry, and tests the last commit.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import t from 'tap'
import { blocks, ROOT, shell, startProgram } from '../support/programs.js'
import { send, startUpstream } from '../support/proxy.js'

t.setTimeout(900_000)
const scratch = mkdtempSync(join(tmpdir(), 'praxis-package-'))
t.teardown(() => rmSync(scratch, { recursive: true }))

const TYPED = `
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import praxisRateLimit, { type FilterOptions, type PraxisRouteConfig } from 'fastify-praxis-rate-limit'
import praxisAdmin from 'fastify-praxis-rate-limit/admin'
import { createGateway } from 'fastify-praxis-rate-limit/gateway'

const app = Fastify()
const rule = { name: 'all', algorithm: 'sliding_window', window: '1h', capacity: 100 } as const
const filters: FilterOptions[] = [{ filter: 'token_rate_limit', key: ['ip', { header: 'x-a' }], rules: [rule] }]
void app.register(praxisRateLimit, { filters, subject: (request) => request.ip, onUsage: ({ cost }) => cost.toFixed() })
void app.register(praxisAdmin, { token: 'a-long-enough-token' })
void app.register(httpProxy, { upstream: 'http://127.0.0.1:1', config: { praxis: { filters, inherit: false } } })
app.get('/', { config: { praxis: false } }, (request) => request.praxis.reportUsage({ input: 1 }))
export const gateway = createGateway

// @ts-expect-error a misspelt option
void app.register(praxisRateLimit, { filtres: [] })
// @ts-expect-error a misspelt field
void app.register(praxisRateLimit, { filters: [{ filter: 'rate_limit', mode: 'global', rate: 1, burst: 1, shadwo: true }] })
// @ts-expect-error a misspelt field of a rule
void app.register(praxisRateLimit, { filters: [{ filter: 'token_rate_limit', rules: [{ name: 'a', capcity: 1 }] }] })
// @ts-expect-error a misspelt route config
app.get('/a', { config: { praxis: { inhreit: false } } }, () => '')
// @ts-expect-error a misspelt field beside a right one
app.get('/c', { config: { praxis: { filters, inherits: false } } }, () => '')
// @ts-expect-error a misspelt field of a route's filter
app.get('/d', { config: { praxis: { filters: [{ filter: 'rate_limit', mode: 'global', rate: 1, burst: 1, shadwo: true }] } satisfies PraxisRouteConfig } }, () => '')
app.get('/e', { config: { praxis: { filters, inherit: false } } }, () => '')
// @ts-expect-error a misspelt value in a route config
app.get('/b', { config: { praxis: { filters: [{ filter: 'rate_limit', mode: 'perip', rate: 1, burst: 1 }] } } }, () => '')
`

const REQUIRED = `
const app = require('fastify')()
app.register(require('fastify-praxis-rate-limit'), { filters: [{ filter: 'rate_limit', mode: 'global', rate: 1, burst: 7 }] })
app.register(require('fastify-praxis-rate-limit/admin'), { token: 'a-long-enough-token', prefix: '/admin' })
app.get('/', async () => typeof require('fastify-praxis-rate-limit/gateway').createGateway)
app.inject('/').then(({ headers, body }) => process.stdout.write(headers['x-ratelimit-limit'] + ' ' + body))
`

const checkout = join(scratch, 'checkout')
await shell(`git clone --quiet "${ROOT}" "${checkout}" && cd "${checkout}" && npm ci --ignore-scripts`)
const tarball = join(
  checkout,
  (await shell('npm pack --silent', { cwd: checkout })).trim().split('\n').at(-1)
)

t.test('the tarball passes publint and arethetypeswrong', async (t) => {
  await t.resolves(shell(`npx publint --strict "${tarball}"`))
  await t.resolves(shell(`npx attw --profile esm-only "${tarball}"`))
})

for (const [source, specifier] of Object.entries({ tarball, 'git URL': `git+file://${checkout}` })) {
  t.test(`from the ${source}`, async (t) => {
    const cwd = mkdtempSync(join(scratch, 'project-'))
    const files = {
      'package.json': '{}',
      'gateway.mjs': blocks('README.md', 'js')[0],
      'required.cjs': REQUIRED,
      'typed.mts': TYPED
    }
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text)
    await shell(blocks('README.md', 'sh')[0].replace('fastify-praxis-rate-limit', `"${specifier}"`), { cwd })

    const upstream = await startUpstream(t)
    const gateway = startProgram(t, 'node', ['gateway.mjs'], {
      cwd,
      env: { UPSTREAM_URL: upstream.url, PORT: 0 }
    })
    const [, url] = await gateway.printed(/listening at (http:\/\/127\.0\.0\.1:\d+)/)
    await send(url, { body: {} })
    t.equal((await send(url, { body: { max_tokens: 65 } })).remaining, 99_900, "the README's example counts")
    t.equal(await shell('node required.cjs', { cwd }), '7 function', 'require works')
    t.match(await shell('npx praxis-gateway --version', { cwd }), /\d+\.\d+\.\d+/)

    await shell('npm install typescript @types/node@26 @types/ws', { cwd })
    await t.resolves(
      shell('npx tsc --noEmit --strict --module nodenext typed.mts', { cwd }),
      'strict TypeScript'
    )
  })
}
