import { exec } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import t from 'tap'
import { parse } from 'yaml'
import { startDemoTraffic } from '../../examples/demo-traffic.js'
import { startMockModel } from '../../examples/mock-model.js'
import { tokenFilter, uses } from '../support/proxy.js'
import { startValkey } from '../support/valkey.js'
import { each, HOURLY, startAdmin, TOKEN, usageCommand } from './support.js'

function examples(page, language) {
  const text = readFileSync(new URL(`../../docs/${page}.md`, import.meta.url), 'utf8')
  return Array.from(text.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs')), (match) => match[1])
}

t.test("the admin page's examples run against the built package", async (t) => {
  const script = `${examples('admin', 'js').join('\n')}
    const { exec } = await import('node:child_process')
    const ADMIN_URL = (await app.listen({ host: '127.0.0.1', port: 0 })) + '/admin'
    exec(process.env.CURL, { env: { ...process.env, ADMIN_URL, no_proxy: '*' } }, (error, stdout) => {
      console.error(JSON.stringify({ left, error, answer: JSON.parse(stdout) }))
      app.close()
    })`
  const env = { ...process.env, NODE_OPTIONS: '', ADMIN_TOKEN: TOKEN, CURL: examples('admin', 'sh')[0] }
  const running = promisify(exec)(`"${process.execPath}" --input-type=module`, {
    env,
    cwd: new URL('../..', import.meta.url)
  })
  running.child.stdin.end(script)
  const { left, answer } = JSON.parse((await running).stderr)
  t.same(left, ['default: 10000', 'team-month: 750'])
  t.same(each(answer, 'remaining'), { default: 160_000 })
})

t.test('the usage example prints the table that its page shows', async (t) => {
  process.env.VALKEY_URL = (await startValkey(t)).url
  const filter = parse(examples('usage-records', 'yaml')[0])
  const backend = { ...filter.backend, operation_timeout: '10s' }
  const { call, praxis } = await startAdmin(
    t,
    { ...filter, backend },
    { handle: uses({ input: 1200, output: 300 }) }
  )
  for (const team of ['search', 'support', 'search']) await call({ user: 'ada', team }, 'small')
  await praxis.read({ rule: 'hourly', key: { subject: 'ada' } })
  const args = examples('usage-records', 'sh')[0].trim().replaceAll("'", '').split(' ').slice(2)
  t.equal((await usageCommand(args)).stdout, examples('usage-records', 'text')[0])
})

t.test('demo traffic calls with each key until it is stopped', async (t) => {
  const model = await startMockModel({ msPerWord: 0 })
  t.teardown(model.close)
  const { url, records, settled } = await startAdmin(t, tokenFilter({ ...HOURLY, capacity: 1e6 }), {
    subject: ({ headers }) => headers.authorization,
    proxy: { upstream: model.url }
  })
  const stop = startDemoTraffic({ url, keys: ['one', 'two'] })
  t.teardown(stop)
  const callers = () => [...new Set(records.map(({ subject }) => subject))].sort()
  while (callers().length < 2) await settled(records.length + 1)
  t.same(callers(), ['Bearer one', 'Bearer two'])
  t.ok(records.every(({ source, output }) => source === 'reported' && output > 0))
  await t.resolves(stop())
})
