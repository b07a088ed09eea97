// What operators' tools cost as rules, keys and records grow: a look-up, a step of the charts, a usage report.
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import Fastify from 'fastify'
import { Registry } from 'prom-client'
import { tsImport } from 'tsx/esm/api'
import { Activity } from '../../dist/lib/admin/activity.js'
import praxisRateLimit from '../../dist/lib/index.js'
import { Metrics } from '../../dist/lib/telemetry/metrics.js'
import { microsEach, throughput } from '../support/measure.js'

const LOOK_UPS = 3000
const STEPS = 300
const USED = 7
const USAGE_PROGRAM = fileURLToPath(new URL('../../dist/lib/gateway/bin.js', import.meta.url))

const count = new Intl.NumberFormat('en').format
const range = (length) => Array.from({ length }, (_, index) => index)

async function startStore(cleanups) {
  const { startValkey } = await tsImport('../../test/support/valkey.ts', import.meta.url)
  return startValkey({ teardown: (cleanup) => cleanups.unshift(cleanup) })
}

async function startLimiter(cleanups, ruleCount, backend) {
  const budget = { algorithm: 'sliding_window', window: '1h', capacity: 100_000 }
  const rules = range(ruleCount).map((at) => ({
    name: `r${at}`,
    match: { headers: { 'x-rule': `${at}` } },
    ...budget
  }))
  const app = Fastify()
  cleanups.unshift(() => app.close())
  await app.register(praxisRateLimit, {
    registry: new Registry(),
    subject: () => undefined,
    filters: [{ filter: 'token_rate_limit', key: 'authenticated_subject', max_keys: 1e6, backend, rules }]
  })
  return app.praxis
}

function benchCase(name, unit, setup) {
  return {
    name,
    unit,
    rounds: 3,
    async setup() {
      const cleanups = []
      async function teardown() {
        for (const cleanup of cleanups) await cleanup()
      }
      return { ...(await setup(cleanups)), teardown }
    }
  }
}

function lookUpCase(kind, ruleCount, keyCount) {
  return benchCase(
    `look-up, ${kind}, ${count(ruleCount)} rules, ${count(keyCount)} keys`,
    'µs',
    async (cleanups) => {
      const store = kind === 'valkey' && { url: (await startStore(cleanups)).url, operation_timeout: '20s' }
      const praxis = await startLimiter(cleanups, ruleCount, { kind, ...store })
      const query = (at) => ({ rule: `r${ruleCount - 1}`, key: { subject: `user-${at % keyCount}` } })
      for (let done = 0; done < keyCount; done += 500) {
        await Promise.all(range(500).map((at) => praxis.setUsage({ ...query(done + at), used: USED })))
      }
      async function lookUp() {
        let tokens = 0
        for (const at of range(LOOK_UPS)) tokens += (await praxis.read(query(at * 7919))).budgets[0].used
        return tokens
      }
      return { us: () => microsEach(LOOK_UPS, lookUp), tokens: LOOK_UPS * USED }
    }
  )
}

function chartCase(ruleCount) {
  return benchCase(`chart step and report, ${count(ruleCount)} busy rules`, 'µs', async (cleanups) => {
    const praxis = await startLimiter(cleanups, ruleCount)
    const metrics = Metrics.of(praxis.registry)
    const tallies = praxis.rules().map(({ rule }) => metrics.counter('requests', rule, 'admitted'))
    let step
    const activity = new Activity(() => praxis.rules(), metrics, {
      wallNow: Date.now,
      after: (_, next) => (step = next)
    })
    function run() {
      let report
      for (let done = 0; done < STEPS; done++) {
        for (const tally of tallies) tally.value += 1
        step()
        report = activity.report('r0')
      }
      return report.rules.reduce((sum, { admitted }) => sum + admitted, 0)
    }
    return { us: () => microsEach(STEPS, run), tokens: STEPS * ruleCount }
  })
}

function usageCase(recordCount) {
  return benchCase(`usage command, ${count(recordCount)} records`, 'records/s', async (cleanups) => {
    const server = await startStore(cleanups)
    const client = server.connect()
    const figures = {
      input: 3,
      cached_input: 0,
      cache_write: 0,
      output: 4,
      reasoning: 0,
      estimate: 9,
      cost: USED
    }
    const common = {
      filter: 'llm',
      rule: 'all',
      decision: 'admitted',
      source: 'reported',
      usd: '0.000002850'
    }
    for (let done = 0; done < recordCount; done += 1000) {
      const adds = range(1000).map((at) => {
        const call = { time: Date.now(), request_id: `req-${done + at}`, model: `model-${at % 7}` }
        const identity = { subject: `user-${at}`, attributes: `{"team":"team-${at % 50}"}` }
        const fields = Object.entries({ ...call, ...figures, ...common, ...identity }).flat()
        return ['xadd', 'bench:{0}:r:usage', '*', ...fields]
      })
      await client.pipeline(adds).exec()
    }
    // The small heap shows that memory does not grow with the records.
    const args = [
      '--max-old-space-size=64',
      USAGE_PROGRAM,
      'usage',
      '--url',
      server.url,
      '--namespace',
      'bench'
    ]
    async function report() {
      const { stdout } = await promisify(execFile)(process.execPath, [
        ...args,
        '--by=attribute:team,model',
        '--format=json'
      ])
      return JSON.parse(stdout).total.cost
    }
    return { us: () => throughput(recordCount, report), tokens: recordCount * USED }
  })
}

export const cases = [
  lookUpCase('memory', 10, 1000),
  lookUpCase('memory', 1000, 200_000),
  lookUpCase('valkey', 10, 1000),
  lookUpCase('valkey', 1000, 50_000),
  chartCase(10),
  chartCase(1000),
  usageCase(10_000),
  usageCase(100_000)
]
