import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { parse, parseAllDocuments } from 'yaml'
import { toMilliseconds } from '../../lib/config/duration.js'
import { send, startUpstream, until } from '../support/proxy.js'
import { startValkey } from '../support/valkey.js'
import { BIN, launch, ROOT } from './process.js'
import { serve, tempFile } from './support.js'

const read = (path) => readFileSync(join(ROOT, path), 'utf8')
const blocksOf = (page, language) =>
  [...read(page).matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, block]) => block)

/** Starts the demo, and gives a function that makes the call that it prints. */
async function startDemo(t, args, env) {
  const demo = launch(t, ['examples/demo.js', ...args], { PORT: '0', ADMIN_PORT: '0', ...env })
  const [, url, first, second, body] = /^curl -i (\S+) -H '(.*)' -H '(.*)' -d '(.*)'$/.exec(
    await demo.printed(/^curl .*'$/m)
  )
  const headers = Object.fromEntries([first, second].map((line) => line.split(': ')))
  return Object.assign(demo, { call: () => send(url, { path: new URL(url).pathname, headers, body }) })
}

t.test("the demo's call sees the budget fall, and is refused the fifth time", async (t) => {
  const demo = await startDemo(t, ['--traffic'])
  const answers = []
  while (answers.length < 5) answers.push(await demo.call())
  t.same(
    answers.map(({ status, remaining }) => [status, remaining]),
    [
      [200, 96],
      [200, 71],
      [200, 46],
      [200, 21],
      [429, 50]
    ]
  )

  const page = new URL(await demo.printed(/Admin page +(\S+)/))
  const authorization = `Bearer ${page.hash.replace('#token=', '')}`
  t.equal((await fetch(new URL('api/rules', page), { headers: { authorization } })).status, 200)
  const metricsUrl = await demo.printed(/Metrics +(\S+)/)
  await until(async () =>
    /tokens_reconciled_total\{rule="teams"\} [1-9]/.test(await (await fetch(metricsUrl)).text())
  )
  demo.child.kill('SIGINT')
  t.match(await demo.ended, { code: 0, stderr: /^$/ })
})

t.test('the demo can stand in front of a real provider', async (t) => {
  const upstream = await startUpstream(t)
  const demo = await startDemo(t, [], {
    UPSTREAM_URL: `${upstream.url}/v1`,
    UPSTREAM_API_KEY: 'provider-key'
  })
  await demo.call()
  t.has(upstream.requests[0], {
    url: '/v1/chat/completions',
    headers: { authorization: 'Bearer provider-key' }
  })
  await demo.printed(/trial: used 30/)
  t.notMatch(demo.stdout, 'provider-key')
})

t.test('the demo sends no generated traffic to a real provider', async (t) => {
  const upstream = await startUpstream(t)
  const env = { PORT: '0', ADMIN_PORT: '0', UPSTREAM_URL: upstream.url }
  t.match(await launch(t, ['examples/demo.js', '--traffic'], env).ended, {
    code: 1,
    stderr: /Unset UPSTREAM_URL/
  })
  t.equal(upstream.requests.length, 0)
})

t.test('the Praxis example limits chat calls and not its health path', async (t) => {
  const gateway = await serve(t, read('examples/praxis.yml').replace('127.0.0.1:11434', '${ENDPOINT}'))
  t.has((await gateway.chat()).headers, { 'x-ratelimit-limit': '40', 'x-ratelimit-limit-tokens': '200000' })
  const health = await gateway.get('/health')
  t.same([health.status, health.headers['x-ratelimit-limit']], [200, undefined])
})

t.test("the Kubernetes manifest's command serves its file and answers its probes", async (t) => {
  const [configMap, deployment] = parseAllDocuments(read('examples/kubernetes.yml')).map((document) =>
    document.toJS()
  )
  const {
    containers: [container],
    terminationGracePeriodSeconds
  } = deployment.spec.template.spec
  const [upstream, valkey, { file }] = [
    await startUpstream(t),
    await startValkey(t),
    await tempFile(t, configMap.data['gateway.yml'])
  ]
  const args = container.args.map((arg) =>
    arg.replace(`${container.volumeMounts[0].mountPath}/gateway.yml`, file).replace('0.0.0.0', '127.0.0.1')
  )
  const env = {
    UPSTREAM_URL: upstream.url,
    VALKEY_URL: valkey.url,
    UPSTREAM_API_KEY: 'provider-key',
    SEARCH_TEAM_KEY: 'search-key'
  }
  const run = launch(t, [BIN, ...args, '--port=0', '--admin-port=0'], env)
  const adminUrl = await run.printed(/health listening at ([^"]+)/)
  for (const { httpGet } of [container.readinessProbe, container.livenessProbe])
    t.equal((await fetch(adminUrl + httpGet.path)).status, 200)
  const url = await run.printed(/Server listening at ([^"]+)/)
  const answer = await until(async () => {
    const tried = await send(url, { headers: { authorization: 'Bearer search-key' }, body: {} })
    return tried.status !== 503 && tried
  })
  t.same([answer.status, answer.headers['x-ratelimit-limit-tokens']], [200, '5000000'])
  t.ok(
    terminationGracePeriodSeconds * 1000 > toMilliseconds(args.at(-1).split('=')[1]),
    'the pod outlasts the drain'
  )
})

t.test("the gateway page's file does what the page shows", async (t) => {
  const [text] = blocksOf('docs/gateway.md', 'yaml')
  const upstream = await startUpstream(t)
  const env = { OPENAI_API_KEY: 'provider-key', SEARCH_TEAM_KEY: 'search-key' }
  const [{ file }, local] = [
    await tempFile(t, text),
    await tempFile(t, text.replace('https://api.openai.com', upstream.url))
  ]

  // Each `console` block is a command and what it prints. Neither command connects to anything.
  const sessions = blocksOf('docs/gateway.md', 'console')
  t.equal(sessions.length, 2)
  const misspelt = await tempFile(t, text.replace('key: authenticated_subject', 'kye: authenticated_subject'))
  for (const session of sessions) {
    const [command, ...output] = session.split('\n')
    const used = command.includes('check') ? misspelt.file : file
    const args = command
      .match(/'[^']*'|\S+/g)
      .slice(2)
      .map((word) => word.replace(/^'|'$/g, '').replace('gateway.yml', used))
    const { stdout, stderr } = await launch(t, [BIN, ...args], env).ended
    t.equal((stdout + stderr).replaceAll(used, 'gateway.yml'), output.join('\n'))
  }

  const [code] = blocksOf('docs/gateway.md', 'js')
  const script = code.replace("'gateway.yml'", JSON.stringify(local.file)).replace('8000', '0')
  const url = await launch(t, ['--input-type=module', '-e', script], env).printed(
    /listening at (http:\/\/127[^"]+)/
  )
  t.equal((await send(url, { headers: { authorization: 'Bearer search-key' }, body: {} })).status, 200)
  t.equal(upstream.requests[0].headers.authorization, 'Bearer provider-key')
})

t.test("the Kong page's replacement for ai-proxy sets the provider's key", async (t) => {
  const [text] = blocksOf('docs/moving-from-kong.md', 'yaml')
  const services = parse(text).services.map((service) => ({
    ...service,
    url: service.url.replace('https://api.openai.com', '${UPSTREAM}')
  }))
  const gateway = await serve(
    t,
    { _format_version: '3.0', services },
    { env: { OPENAI_API_KEY: 'provider-key' } }
  )
  await gateway.chat({}, {}, '/chat')
  t.has(gateway.seen(), { url: '/v1/chat/completions', headers: { authorization: 'Bearer provider-key' } })
})
