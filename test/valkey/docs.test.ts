import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import Fastify from 'fastify'
import { Registry } from 'prom-client'
import t from 'tap'
import { parse } from 'yaml'
import praxisRateLimit from '../../lib/index.js'
import { eventually, startValkey } from '../support/valkey.js'
import { startCluster, startSentinels } from '../support/valkey-topologies.js'

const root = new URL('../..', import.meta.url)
const server = await startValkey(t)

t.test('the example spends one budget through two replicas', async (t) => {
  const { stdout } = await promisify(execFile)(process.execPath, ['examples/two-replicas/run.js'], {
    cwd: root,
    env: { ...process.env, NODE_OPTIONS: '', VALKEY_URL: server.url }
  })
  t.same(stdout.trim().split('\n'), [
    'Replica A: 200, 700 tokens left',
    'Replica B: 200, 400 tokens left',
    'Replica A: 200, 100 tokens left',
    'Replica B: 429, 100 tokens left'
  ])
})

const page = readFileSync(new URL('docs/valkey.md', root), 'utf8')
const [filter, withSentinel, withCluster] = [...page.matchAll(/```yaml\n(.*?)```/gs)].map((match) =>
  parse(match[1])
)

/** Each gives a backend of the page, with the addresses of real servers. */
const BACKENDS = {
  url() {
    process.env.VALKEY_URL = server.url
    return filter.backend
  },
  async sentinel(t) {
    const { endpoints, password, sentinelPassword } = (await startSentinels(t)).connection
    const { backend } = withSentinel
    process.env.VALKEY_PASSWORD = password
    return { ...backend, sentinel: { ...backend.sentinel, endpoints, sentinel_password: sentinelPassword } }
  },
  async cluster(t) {
    const { backend } = withCluster
    return { ...backend, cluster: { ...backend.cluster, nodes: (await startCluster(t)).connection.nodes } }
  }
}

for (const [name, backendFor] of Object.entries(BACKENDS)) {
  t.test(`the page's configuration limits a route: ${name}`, async (t) => {
    const filters = [{ ...filter, backend: await backendFor(t) }]
    const app = Fastify()
    await app.register(praxisRateLimit, { registry: new Registry(), subject: () => 'ada', filters })
    app.post('/chat', (request) => request.praxis.reportUsage({ output: 100_000 }) ?? 'done')
    const status = async () => (await app.inject({ method: 'POST', url: '/chat', body: {} })).statusCode
    await eventually(async () => (await status()) === 200)
    t.equal(await status(), 429)
    await app.close()
  })
}
