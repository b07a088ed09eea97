import { once } from 'node:events'
import { readFileSync, renameSync, writeFileSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import t from 'tap'
import { stringify } from 'yaml'
import { runCli } from '../../lib/gateway/cli/cli.js'
import { open, send, startUpstream, until } from '../support/proxy.js'
import { freePort, startValkey } from '../support/valkey.js'
import { BIN, launch } from './process.js'
import { consumer, kong, serve, tempFile, tokenPlugin } from './support.js'

/** Runs a command in this process. */
async function cli(t, ...args) {
  const [out, err] = [t.capture(console, 'log'), t.capture(console, 'error')]
  const code = await runCli(args)
  const [stdout, stderr] = [out, err].map((calls) => calls.args().flat().join('\n'))
  for (const calls of [out, err]) calls.restore()
  return { code, stdout, stderr }
}

const upstream = await startUpstream(t)
const services = [
  { name: 'models', url: upstream.url, routes: [{ name: 'llm', paths: ['/v1'], strip_path: false }] }
]
const limited = (capacity, config) =>
  kong({ services, plugins: [tokenPlugin({ capacity, reserved_tokens: 100 }, config)] })
const ANY_PORTS = ['--port', '0', '--admin-port', '0']

t.test('help and the version exit with 0, and a wrong command line with 2', async (t) => {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  t.same(await cli(t, '--version'), { code: 0, stdout: version, stderr: '' })
  t.match(await cli(t, '--help'), { code: 0, stdout: /start .*check .*explain .*usage /s })
  for (const command of ['start', 'check', 'explain'])
    t.match(await cli(t, command, '--help'), { code: 0, stdout: `Usage: praxis-gateway ${command} FILE` })

  const { file } = await tempFile(t, limited(1000))
  const mistakes = [
    [[], 'Usage:'],
    [['chek', file], 'Did you mean "check"?'],
    [['check'], 'Expected the name of one file'],
    [['start', file, '--prot', '1'], "Unknown option '--prot'"],
    [['start', file, '--port', '70000'], '--port takes a number'],
    [['start', file, '--drain-timeout', 'soon'], '--drain-timeout takes a time'],
    [['start', file, '--trust-proxy', '10.0.0.0/8, banana'], '--trust-proxy takes addresses'],
    [['start', file, '--log-level', 'loud'], '--log-level takes'],
    [
      ['explain', file, '-H', 'sk-secret'],
      /^--header takes "name: value"\nSee: praxis-gateway explain --help$/
    ],
    [['explain', file, '--consumer', 'nobody'], '--consumer takes']
  ]
  for (const [args, stderr] of mistakes) t.match(await cli(t, ...args), { code: 2, stderr }, args.join(' '))
})

t.test('check exits with 1 for a fault, and needs no store', async (t) => {
  const backend = { kind: 'valkey', url: `redis://127.0.0.1:${await freePort()}` }
  const { file, write } = await tempFile(t, limited(1000, { backend }))
  t.same(await cli(t, 'check', file), {
    code: 0,
    stdout: 'Valid Kong file: 1 route, 0 consumers.',
    stderr: ''
  })
  t.match(await cli(t, 'explain', file), { code: 0, stdout: /holds 100 of 1000 tokens.*result: forwarded$/s })
  write('_format_version: "3.0"\nplugins:\n  - name: acl\n')
  t.match(await cli(t, 'check', file), {
    code: 1,
    stderr: `${file}:3:5: plugins[0].name: the plugin "acl" is not supported`
  })
})

t.test('explain shows what a request would meet, sends nothing and prints no key', async (t) => {
  const budgets = [
    { name: 'month', key: { attribute: 'team' }, algorithm: 'calendar', period: 'month', capacity: 5000 }
  ]
  const { file } = await tempFile(
    t,
    kong({
      services,
      consumers: [consumer('ada', { tags: ['team:search'] })],
      plugins: [
        { name: 'key-auth' },
        {
          name: 'ai-rate-limiting-advanced',
          config: {
            llm_providers: [{ name: 'openai', limit: 2000, window_size: 60 }],
            identifier: 'header',
            header_name: 'apikey'
          }
        },
        tokenPlugin(
          {},
          { key: ['authenticated_subject', { header: 'apikey', missing: 'fallback' }], budgets }
        ),
        { name: 'request-transformer', config: { add: { headers: ['authorization:provider-key'] } } }
      ]
    })
  )
  const explain = async (...args) => (await cli(t, 'explain', file, ...args)).stdout
  const body = ['-d', '{"model":"m","max_tokens":892}']
  const output = await explain(
    '-H',
    'ApiKey: ada-key',
    '--path',
    '/v1/chat/completions?apikey=ada-key',
    ...body
  )
  t.notMatch(output, /ada-key|provider-key/)
  for (const line of [
    'route: llm',
    `upstream: ${upstream.url}/v1/chat/completions`,
    '  consumer: ada',
    '  rule: all (hard)',
    '  estimate: 900 tokens (input 8, output 892)',
    '  budget minute-total_tokens: holds 900 of 2000 tokens in any 60 s',
    '  budget default: holds 900 of 1000 tokens in any 3600 s; key: header:apikey = (its value), subject = ada',
    '  budget month: holds 900 of 5000 tokens per month (UTC); key: attribute:team = search',
    'result: forwarded'
  ]) {
    t.ok(output.split('\n').includes(line), line, { output })
  }
  t.match(await explain('--consumer', 'ada', '-d', '{"max_tokens":1500}'), /result: 429 .*can never fit/)
  t.match(
    await explain('--consumer', 'ada', '-X', 'get', '--path', '/v1/models'),
    'free: this call generates nothing'
  )
  t.match(await explain(...body), 'result: 401 No API key found in request')
  t.match(await explain('--path', '/other'), 'result: 404')
  t.equal(upstream.requests.length, 0)
})

t.test('start reloads on SIGHUP, keeps serving past a broken file, and drains on SIGTERM', async (t) => {
  const { file, write } = await tempFile(t, limited(1000))
  const run = launch(t, [BIN, 'start', file, ...ANY_PORTS, '--drain-timeout', '200ms'], {
    PRAXIS_ADMIN_TOKEN: 'a-long-enough-token'
  })
  const url = await run.printed(/Server listening at ([^"]+)/)
  const adminUrl = await run.printed(/health listening at ([^"]+)/)
  const remaining = async () => (await send(url, { body: {} })).remaining
  t.equal(await remaining(), 900)
  t.equal(
    (await fetch(`${adminUrl}/api/rules`, { headers: { authorization: 'Bearer a-long-enough-token' } }))
      .status,
    200
  )

  write(limited(2000))
  run.child.kill('SIGHUP')
  await run.printed(/configuration reloaded/)
  t.equal(await remaining(), 1870)
  write('services: [')
  run.child.kill('SIGHUP')
  t.match(await run.printed(/.*reload refused.*/), 'is not valid YAML')
  t.equal(await remaining(), 1840)

  const { handle } = upstream
  upstream.handle = (_request, response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: {}\n\n')
  const [stream] = await once(open(url, { body: { stream: true } }), 'response')
  upstream.handle = handle
  run.child.kill('SIGTERM')
  await t.rejects(text(stream))
  t.match(await run.ended, { code: 0, stdout: /"draining".*"phase":"reconciliation"/s })
})

t.test('--watch follows a file that is replaced', async (t) => {
  const { file } = await tempFile(t, limited(1000))
  const run = launch(t, [BIN, 'start', file, ...ANY_PORTS, '--watch'])
  const url = await run.printed(/Server listening at ([^"]+)/)
  writeFileSync(`${file}.new`, stringify(limited(5000)))
  renameSync(`${file}.new`, file)
  await run.printed(/configuration reloaded/)
  t.equal((await send(url, { body: {} })).remaining, 4900)
  run.child.kill('SIGINT')
  t.equal((await run.ended).code, 0)
})

t.test('start exits with 1 when the file is bad or a port is taken', async (t) => {
  const [good, bad] = [await tempFile(t, limited(1000)), await tempFile(t, 'listeners: 3')]
  const runs = [
    [bad.file, ...ANY_PORTS],
    [good.file, '--port', '0', '--admin-port', new URL(upstream.url).port]
  ]
  t.match(await Promise.all(runs.map((args) => launch(t, [BIN, 'start', ...args]).ended)), [
    { code: 1, stderr: ':1:1: listeners: got 3; expected a list' },
    { code: 1, stderr: 'EADDRINUSE' }
  ])
})

t.test('usage totals the records of the filters in a file', async (t) => {
  const valkey = await startValkey(t)
  const gateway = await serve(
    t,
    limited(1000, { backend: { kind: 'valkey', url: valkey.url }, usage_records: {} })
  )
  await gateway.chat()
  await until(() => gateway.records.length)
  await gateway.stop()
  t.match(await launch(t, [BIN, 'usage', gateway.file, '--by', 'rule']).ended, {
    code: 0,
    stdout: /all\b.*\b30\b/
  })
})
