import { createSigner } from 'fast-jwt'
import t from 'tap'
import { blocks, shell, startProgram } from '../support/programs.js'
import { send, startUpstream, uses } from '../support/proxy.js'

const LISTENING = /listening at (http:\/\/127\.0\.0\.1:\d+)/
const runModule = (t, source, env) =>
  startProgram(t, process.execPath, ['--input-type=module', '-e', source], { env })

async function runExample(t, name, env) {
  const program = startProgram(t, process.execPath, [`examples/${name}.js`], { env: { PORT: 0, ...env } })
  const [curl, url] = await program.printed(/^curl -si (http:\/\/[^/]+).*\n/m)
  const repeat = async (times) => {
    const statuses = []
    for (let call = 0; call < times; call++) statuses.push(Number((await shell(curl)).split(' ')[1]))
    return statuses
  }
  return { program, url, repeat }
}

const JWT_SECRET = 'a secret for this test'
const signedIn = (claims) => ({
  body: { max_tokens: 1 },
  headers: { authorization: `Bearer ${createSigner({ key: JWT_SECRET })(claims)}` }
})

t.test("the README's gateway runs, with the snippets of the other pages added to it", async (t) => {
  const upstream = await startUpstream(t)
  const [gateway] = blocks('README.md', 'js')
  const asWritten = runModule(t, gateway, { UPSTREAM_URL: upstream.url, PORT: 0 })
  const [, plainUrl] = await asWritten.printed(LISTENING)
  await send(plainUrl, { body: {} })
  t.equal((await send(plainUrl, { body: { max_tokens: 65 } })).remaining, 100_000 - 30 - 70)

  const snippets = ['configuration', 'counting', 'observability'].flatMap((page) =>
    blocks(`docs/${page}.md`, 'js')
  )
  const given = `import OpenAI from 'openai'
    const upstream = process.env.UPSTREAM_URL
    const openai = new OpenAI({ baseURL: upstream + '/v1', apiKey: 'test-key' })`
  const source = gateway.replace('await app.listen', (listen) => [given, ...snippets, listen].join('\n'))
  const [, url] = await runModule(t, source, { UPSTREAM_URL: upstream.url, PORT: 0 }).printed(LISTENING)
  const trial = await send(url, { path: '/trial/v1/chat/completions', body: {} })
  t.equal(trial.headers['x-ratelimit-limit-tokens'], '5000')
  t.equal((await send(url, { method: 'GET', path: '/health' })).headers['x-ratelimit-limit'], undefined)
  t.same((await send(url, { path: '/summary', body: { text: 'Tides' } })).json(), {
    summary: 'Tides follow the moon.'
  })
  t.match(
    (await send(url, { method: 'GET', path: '/metrics' })).text,
    'praxis_trl_tokens_reconciled_total{rule="hourly"} 60\n'
  )
})

t.test('per-user.js: the printed line runs out, and users do not share', async (t) => {
  t.same(await (await runExample(t, 'per-user')).repeat(5), [200, 200, 200, 200, 429])

  const upstream = await startUpstream(t, uses({ output: 200 }))
  const { url } = await runExample(t, 'per-user', {
    JWT_SECRET,
    UPSTREAM_URL: upstream.url,
    UPSTREAM_API_KEY: 'provider-key'
  })
  const statuses = []
  for (const call of [signedIn({ sub: 'a' }), signedIn({ sub: 'a' }), signedIn({ sub: 'b' }), {}]) {
    statuses.push((await send(url, call)).status)
  }
  t.same(statuses, [200, 429, 200, 401])
  t.equal(upstream.requests[0].headers.authorization, 'Bearer provider-key')
})

t.test("org-team-user.js: a team's users share its budget, within their org", async (t) => {
  const upstream = await startUpstream(t, uses({ output: 150 }))
  const env = { JWT_SECRET, UPSTREAM_URL: upstream.url, UPSTREAM_API_KEY: 'provider-key' }
  const { url, repeat } = await runExample(t, 'org-team-user', env)
  t.same(await repeat(2), [200, 429])
  t.equal((await send(url, signedIn({ sub: 'user-2', org: 'acme', team: 'search' }))).status, 200)
  t.match(await send(url, signedIn({ sub: 'user-3', org: 'acme', team: 'search' })), {
    status: 429,
    text: 'the team budget'
  })
  t.equal((await send(url, signedIn({ sub: 'user-4', org: 'other', team: 'search' }))).status, 200)
  t.equal(upstream.requests[0].headers.authorization, 'Bearer provider-key')
})

t.test('soft-quota.js: the upstream is warned, then told, and nothing is refused', async (t) => {
  const { program, repeat } = await runExample(t, 'soft-quota')
  t.same(await repeat(5), Array(5).fill(200))
  t.ok(
    await program.printed(/x-pressure=undefined x-over-budget=undefined.*x-pressure=high.*x-over-budget=yes/s)
  )
})
