import Fastify from 'fastify'
import { Registry } from 'prom-client'
import t from 'tap'
import praxisRateLimit from '../../lib/index.js'
import { tempFile } from '../gateway/support.js'
import { tokenFilter } from '../support/proxy.js'
import { MIB, runCapped } from './capped.js'

const HEAD = '_format_version: "3.0"\nservices: [{ url: "http://127.0.0.1:9", routes: [{ paths: [/] }] }]\n'
const VALID = /^Valid Kong file/

async function check(t, text, heapMb = 96) {
  const { file } = await tempFile(t, text)
  return runCapped(t, ['dist/lib/gateway/bin.js', 'check', file], { heapMb, residentMb: heapMb + 200 })
}

t.test('a file of 8 MiB is read, and one byte more is refused', async (t) => {
  t.match(await check(t, `${HEAD}#`.padEnd(8 * MIB)), VALID)
  t.match(await check(t, `${HEAD}#`.padEnd(8 * MIB + 1)), /is larger than 8 MiB/)
})

t.test('a file is nested 64 levels deep at most', async (t) => {
  const nested = (depth) => `${HEAD}x-a: ${'['.repeat(depth - 1)}1${']'.repeat(depth - 1)}`
  t.match(await check(t, nested(64)), VALID)
  t.match(await check(t, nested(65)), /is nested more than 64 levels/)
})

t.test('a dense file is refused at 2,000,000 tokens, before it has filled the heap', async (t) => {
  t.match(await check(t, `${HEAD}x-a: [${'1,'.repeat(4e6)}]`, 512), /has more than 2000000 YAML tokens/)
})

t.test('aliases that come to just over 2,000,000 values are not written out', async (t) => {
  const aliases = `x-a: &a [${'1,'.repeat(999)}]\nx-b: [${'*a,'.repeat(1999)}]`
  t.match(await check(t, HEAD + aliases), /has more than 2000000 values/)
})

t.test('a file with 10,000 consumers loads in a small heap', async (t) => {
  const consumer = (_, n) => `  - { username: user-${n}, keyauth_credentials: [{ key: key-${n} }] }\n`
  const consumers = Array.from({ length: 10_000 }, consumer).join('')
  t.match(await check(t, `${HEAD}consumers:\n${consumers}`, 160), /1 route, 10000 consumers/)
})

const hourly = { algorithm: 'sliding_window', window: '1h', capacity: 1000 }
const budgets = (length) => Array.from({ length }, (_, n) => ({ name: `b${n}`, ...hourly }))
const requests = (fields) => ({ filter: 'rate_limit', mode: 'global', rate: 1000, burst: 1, ...fields })
const store = (fields) => ({ kind: 'valkey', ...fields })

/** Each field's largest value, and a filter that has a given value. */
const LARGEST = {
  name: [128, (n) => tokenFilter({ name: 'n'.repeat(n) })],
  'rules[0].budgets': [32, (n) => tokenFilter({ budgets: budgets(n) })],
  budgets: [32, (n) => tokenFilter({}, { budgets: budgets(n) })],
  window: [3660, (n) => tokenFilter({ ...hourly, window: `${n}d` })],
  refill_rate: [1e9, (n) => tokenFilter({ algorithm: 'token_bucket', refill_rate: 1, capacity: n })],
  capacity: [9_007_199, (n) => tokenFilter({ ...hourly, unit: 'usd', capacity: n })],
  max_keys: [1e7, (n) => tokenFilter({}, { max_keys: n })],
  max_body_bytes: [512 * MIB, (n) => tokenFilter({}, { max_body_bytes: n })],
  burst: [2 ** 32 - 1, (n) => requests({ burst: n })],
  cel: [1000, (n) => tokenFilter({ match: { cel: `model in [${Array(n).fill('"m"')}]` } })]
}

async function faultOf(filter) {
  const app = Fastify()
  try {
    await app.register(praxisRateLimit, { registry: new Registry(), filters: [filter] })
  } catch (error) {
    return error.message
  } finally {
    await app.close().catch(() => {})
  }
}

t.test('a field takes its largest value, and start-up names the one that is past it', async (t) => {
  for (const [field, [largest, filterWith]] of Object.entries(LARGEST)) {
    t.equal(await faultOf(filterWith(largest)), undefined, field)
    t.match(await faultOf(filterWith(largest + 1)), `${field}: `)
  }
  const backendFault = (fields) => faultOf(requests({ backend: store(fields) }))
  t.match(
    await backendFault({ url: 'redis://127.0.0.1:9', operation_timeout: '60001ms' }),
    'operation_timeout: '
  )
  const endpoints = Array.from({ length: 17 }, (_, n) => `127.0.0.1:${n + 1}`)
  t.match(await backendFault({ sentinel: { endpoints, service_name: 'a' } }), 'at most 16 items')
})

t.test('a capacity may be 2^53, and no more', async (t) => {
  t.equal(await faultOf(tokenFilter({ capacity: 2 ** 53 })), undefined)
  // The next number that a double can hold.
  t.match(await faultOf(tokenFilter({ capacity: 2 ** 53 + 2 })), /capacity: .*9007199254740992/)
})

t.test('a hierarchy has three levels at most', async (t) => {
  const withLevels = (...names) =>
    tokenFilter({}, { hierarchy: names.map((level) => ({ level, identity_header: level, ...hourly })) })
  t.equal(await faultOf(withLevels('org', 'team', 'user')), undefined)
  t.match(await faultOf(withLevels('org', 'team', 'user', 'user')), /hierarchy: .*at most 3 items/)
})

t.test('a CEL expression is bounded in nodes, levels and map entries', async (t) => {
  const list = (length, item) => `[${Array(length).fill(item)}]`
  const limits = {
    // 100 lists of 999 nodes each, and five nodes around them and the last list's items.
    maxAstNodes: [100_000, (n) => `size([${Array(100).fill(list(998, 1))}, ${list(n - 99_905, 1)}]) > 0`],
    maxDepth: [250, (n) => `${'('.repeat(n - 1)}true${')'.repeat(n - 1)}`],
    maxMapEntries: [1000, (n) => `model in {${Array.from({ length: n }, (_, key) => `"${key}": 1`)}}`]
  }
  const faultIn = (cel) => faultOf(tokenFilter({ match: { cel } }))
  for (const [limit, [largest, expression]] of Object.entries(limits)) {
    t.equal(await faultIn(expression(largest)), undefined, limit)
    t.match(await faultIn(expression(largest + 1)), `Exceeded ${limit}`)
  }
})

t.test('a filter that contains itself is refused at 32 levels', async (t) => {
  const filter = tokenFilter()
  filter.key = [filter]
  t.match(await faultOf(filter), 'is nested more than 32 levels deep')
})
