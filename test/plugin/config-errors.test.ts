import { Ajv } from 'ajv'
import * as fc from 'fast-check'
import t from 'tap'
import praxisRateLimit, { ConfigError } from '../../lib/index.js'
import { filterSchemas, pluginOptions, routeConfig } from '../../schemas/options.js'
import { createApp, startProxy, tokenFilter } from '../support/proxy.js'

async function load(options) {
  const { app, options: base } = createApp({ teardown() {} })
  try {
    await app.register(praxisRateLimit, { registry: base.registry, ...options })
  } catch (error) {
    return error
  } finally {
    await app.close().catch(() => {})
  }
}

const rule = tokenFilter
const filter = (fields) => tokenFilter({}, fields)
const key = (written) => filter({ key: written })
const valkey = (fields) => filter({ backend: { kind: 'valkey', ...fields } })
const sentinel = (fields) =>
  valkey({ sentinel: { service_name: 'm', endpoints: ['redis://127.0.0.1:1'], ...fields } })
const estimation = (fields) => rule({ estimation: fields })
const inject = (capacity, headers = { 'x-a': '1' }) => ({ capacity, action: { type: 'inject', headers } })
const deny = (capacity) => ({ capacity, action: { type: 'deny' } })
const soft = (overQuota, fields) => rule({ enforcement: 'soft', over_quota: overQuota, ...fields })
const hourly = { algorithm: 'sliding_window', window: '1h', capacity: 500 }
const level = (fields) => ({ level: 'org', identity_header: 'x-org', ...hourly, ...fields })
const rate = (fields) => ({ filter: 'rate_limit', mode: 'global', rate: 1, burst: 1, ...fields })

const MISTAKES = [
  ['text', 'filters[0]: got "text"; expected a map'],
  [{}, 'filter: is required; expected one of rate_limit, token_rate_limit'],
  [{ filter: 'token_ratelimit' }, 'Did you mean "token_rate_limit"?'],
  [rate({ mode: undefined }), 'mode: is required; expected one of global, per_ip'],
  [rate({ rate: 0 }), 'rate: got 0; expected a number (above 0)'],
  [rate({ rate: Infinity }), 'rate: got Infinity'],
  [rate({ burst: 1.5 }), 'burst: got 1.5; expected a whole number'],
  [rate({ burst: true }), 'burst: got true'],
  [rate({ burst: 2 ** 32 }), 'at most 4294967295'],
  [rate({ ipv6_prefix_len: 129 }), 'ipv6_prefix_len: got 129'],
  [rate({ scope: 'global' }), 'scope: got "global"; expected local'],
  [
    rate({ scope: 'local', backend: { kind: 'valkey', url: 'redis://127.0.0.1:1' } }),
    'contradicts a shared backend'
  ],
  [{ filter: 'token_rate_limit' }, 'rules: is required; expected a list'],
  [filter({ rules: [] }), 'rules: got an empty list; expected a list (not empty)'],
  [filter({ max_key: 5 }), 'max_key: unknown field. Did you mean "max_keys"?'],
  [rate({ minute: 5 }), 'minute: unknown field. Known here:'],
  [filter({ max_keys: 0 }), 'max_keys: got 0'],
  [filter({ use_token_quota: true }), 'use_token_quota: is not supported'],
  [
    filter({ default_weights: { input: -1 } }),
    'default_weights.input: got -1; expected a number (at least 0)'
  ],
  [filter({ usage_records: {} }), 'usage_records: needs backend.kind: valkey'],
  [filter({ price_provider: 'nobody' }), 'price_provider: got "nobody"; expected a provider id'],
  [filter({ prices: { 'gpt-*': { input: 1 } } }), 'prices["gpt-*"].output: is required'],
  [filter({ rules: [...rule().rules, ...rule().rules] }), 'rules[1].name: "all" is used twice'],
  [rule({ name: undefined }), 'rules[0].name: is required'],
  [rule({ name: 'hierarchy:team' }), 'is reserved for the hierarchy'],
  [filter({ rules: [{ name: 'a' }] }), 'rules[0].algorithm: is required'],
  [rule({ capacity: undefined }), 'rules[0].capacity: is required'],
  [rule({ capacity: 0 }), 'capacity: got 0'],
  [rule({ capacity: 1.5 }), 'capacity: got 1.5; expected a whole number of tokens'],
  [rule({ capacity: '1,000' }), 'capacity: got "1,000"; expected a number'],
  [rule({ capacity: 2 ** 54 }), 'can be counted exactly'],
  [rule({ unit: 'usd', capacity: 1e7 }), 'at most 9007199 usd can be counted exactly'],
  [rule({ window: undefined }), 'window: is required with algorithm sliding_window'],
  ...['1h30m', '1.5h', '0s', '60'].map((window) => [
    rule({ window }),
    `got "${window}"; expected a duration`
  ]),
  [rule({ window: '99999d' }), 'expected at most 3660d'],
  [rule({ refill_rate: 1 }), 'refill_rate: belongs to token_bucket, not sliding_window'],
  [rule({ algorithm: 'token_bucket', capacity: 5 }), 'refill_rate: is required with algorithm token_bucket'],
  [rule({ ...hourly, algorithm: 'token_bucket', refill_rate: 1 }), 'window: belongs to sliding_window'],
  [rule({ algorithm: 'token_bucket', capacity: 1e9, refill_rate: 0.5 }), 'at most 1e9 seconds'],
  ...['Berlin', 'SystemV/EST5'].map((timezone) => [
    rule({ algorithm: 'calendar', capacity: 5, period: 'day', timezone }),
    'expected an IANA time zone'
  ]),
  [rule({ algorithm: 'concurrency', capacity: 5, unit: 'tokens' }), 'concurrency counts requests'],
  [rule({ capacity: 5, budgets: [{ name: 'a', ...hourly }] }), 'capacity: cannot stand beside "budgets"'],
  [rule({ budgets: [0, 1].map(() => ({ name: 'a', ...hourly })) }), 'budgets[1].name: "a" is used twice'],
  [rule({ reservation_timeout: 'soon' }), 'reservation_timeout: got "soon"'],
  [rule({ weights: { cached: 1 } }), 'weights.cached: unknown field'],
  [rule({ match: { headers: { 'x a': '1' } } }), 'got "x a"; expected a header name'],
  [rule({ match: { headers: { 'x-a': null } } }), 'headers.x-a: got null'],
  [rule({ match: { models: null } }), 'models: got null'],
  [rule({ match: { cel: 'plan ==' } }), 'cel: is not valid CEL'],
  [rule({ match: { cel: 'user == "a"' } }), 'Unknown variable: user'],
  [rule({ match: { cel: 'model' } }), 'gives string; expected an expression that gives a bool'],
  [rule({ match: { paths: ['v1'] } }), 'expected a path that starts with / or *'],
  [rule({ clamp_max_tokens: { min: 9000 } }), 'min: got 9000; expected at most "default"'],
  [rule({ reserved_tokens: 0 }), 'reserved_tokens: got 0'],
  [rule({ reserved_tokens: 1001 }), 'an estimate of 1001 tokens can never fit the capacity 1000'],
  [
    rule({ reserved_tokens: 1, estimation: { strategy: 'max_tokens' } }),
    'has both reserved_tokens and estimation'
  ],
  [estimation({}), 'estimation.strategy: is required'],
  [estimation({ strategy: 'fixed' }), 'fallback_estimate: is required with the strategy fixed'],
  [estimation({ strategy: 'fixed', fallback_estimate: 600, multiplier: 2 }), 'an estimate of 1200 tokens'],
  [estimation({ strategy: 'max_tokens', fallback_estimate: 2000 }), 'an estimate of 2000 tokens'],
  [estimation({ strategy: 'max_tokens', multiplier: 0 }), 'multiplier: got 0'],
  [
    estimation({ strategy: 'max_tokens', bytes_per_token: 3 }),
    'bytes_per_token: does not apply to the strategy'
  ],
  [estimation({ strategy: 'max_tokens', model_multipliers: {} }), 'model_multipliers: does not apply'],
  [estimation({ strategy: 'model_scaled', model_multipliers: { a: 0 } }), 'model_multipliers.a: got 0'],
  [estimation({ strategy: 'input_plus_max_tokens', bytes_per_token: 0 }), 'bytes_per_token: got 0'],
  [key([]), 'key: got an empty list'],
  [key({ dimensions: [] }), 'key.dimensions: got an empty list'],
  [key('subject'), 'key: got "subject"; expected one of global, authenticated_subject, ip, model'],
  [key(['global', 'ip']), 'key[0]: "global" cannot be combined'],
  [key(['ip', { ip: {} }]), 'key[1]: the dimension ip is repeated'],
  [key([{ header: 'X-A' }, { header: 'x-a' }]), 'the dimension header:x-a is repeated'],
  [key({ header: ' ' }), 'key.header: got " "; expected a header name'],
  [key({ type: 'header', name: 'x:a' }), 'key.name: got "x:a"; expected a header name'],
  [key({ type: 'header' }), 'key.name: is required'],
  [key({ type: 'model', trusted_hops: 1 }), 'trusted_hops: does not apply to a dimension of type model'],
  [key({ header: 'a', ip: {} }), 'write several dimensions as a list'],
  [key({ ip: { ipv6_prefix: 0 } }), 'key.ip.ipv6_prefix: got 0'],
  [key({ header: 'a', missing: 'allow' }), 'missing: got "allow"; expected one of reject, fallback'],
  [filter({ backend: { kind: 'mongo' } }), 'backend.kind: got "mongo"'],
  [filter({ backend: { on_failure: 'open' } }), 'on_failure: does not apply to the memory backend'],
  [valkey({}), 'backend: needs url, sentinel or cluster'],
  [valkey({ url: 'http://127.0.0.1' }), 'backend.url: expected a URL such as redis://'],
  [
    valkey({ url: '${PRAXIS_TEST_UNSET}' }),
    'backend.url: the environment variable PRAXIS_TEST_UNSET is not set'
  ],
  [valkey({ url: 'redis://127.0.0.1:1', cluster: { nodes: ['127.0.0.1:1'] } }), 'expected only one of url'],
  [
    valkey({ url: 'redis://127.0.0.1:1', connect_timeout: '61s' }),
    'connect_timeout: got "61s"; expected at most 60s'
  ],
  [valkey({ url: 'redis://127.0.0.1:1', operation_timeout: '2m' }), 'operation_timeout: got "2m"'],
  [sentinel({ endpoints: Array(17).fill('127.0.0.1:1') }), 'at most 16 items'],
  [sentinel({ endpoints: ['redis://127.0.0.1:1', 'rediss://127.0.0.1:2'] }), 'mixes plain and TLS'],
  [sentinel({ service_name: 'm'.repeat(129) }), 'at most 128 characters'],
  [sentinel({ discovery_timeout: '5m' }), 'discovery_timeout: got "5m"'],
  [sentinel({ tls_insecure: true }), 'certificates are always checked'],
  [rule({ tiers: [] }), 'tiers: got an empty list'],
  [rule({ tiers: [inject(0)] }), 'tiers[0].capacity: got 0'],
  [
    rule({ tiers: [inject(5), inject(5)] }),
    'tiers[1].capacity: got 5; expected more than the tier before it'
  ],
  [rule({ tiers: [inject(5, {})] }), 'an inject tier needs at least one header'],
  [rule({ tiers: [inject(1001)] }), "expected at most the rule's capacity"],
  [rule({ tiers: [deny(1000), inject(1001)] }), 'a deny tier must be the last'],
  [rule({ tiers: [deny(900)] }), "a deny tier must equal the rule's capacity"],
  [
    rule({ tiers: [inject(5, { 'x-a': '1', 'X-A': '2' })] }),
    'differs from another header only by letter case'
  ],
  [rule({ tiers: [inject(5, { 'x-a': '1\r\nx-b: 2' })] }), 'expected a header value on one line'],
  ...[
    'Host',
    'content-length',
    'transfer-encoding',
    'upgrade',
    'x-praxis-a',
    'x-ext-protocol-a',
    'x-ext-agent-a'
  ].flatMap((name) => [
    [rule({ tiers: [inject(5, { [name]: '1' })] }), `the header ${name.toLowerCase()} is reserved`],
    [soft({ headers: { [name]: '1' } }), `the header ${name.toLowerCase()} is reserved`]
  ]),
  [soft(undefined), 'over_quota: is required with enforcement: soft'],
  [rule({ over_quota: { include_used: true } }), 'over_quota: applies only with enforcement: soft'],
  [soft({}), 'over_quota: yields no header'],
  [soft({ include_used: true, remaining_header: 'x-left' }), 'has no effect without include_remaining: true'],
  [soft({ include_used: true, used_header: 'x-a', headers: { 'X-A': '1' } }), 'the header x-a is also set'],
  [soft({ headers: { 'x-a': '1' } }, { tiers: [inject(5)] }), 'the header x-a is also set by a tier'],
  [soft({ include_used: true }, { tiers: [deny(1000)] }), 'a deny tier contradicts enforcement: soft'],
  [soft({ include_used: true }, { max_wait: '1s' }), 'max_wait: has no effect with enforcement: soft'],
  [filter({ hierarchy: [level(), level()] }), 'hierarchy[1].level: "org" is used twice'],
  [filter({ hierarchy: [level({ level: 'unit' })] }), 'expected one of org, team, user'],
  [
    filter({ hierarchy: [level({ identity_header: undefined })] }),
    'exactly one of identity_header and identity'
  ],
  [filter({ hierarchy: [level({ identity: 'authenticated_subject' })] }), 'exactly one of identity_header'],
  [filter({ hierarchy: [level({ window: undefined })] }), 'hierarchy[0].window: is required'],
  [
    rule({ match: { methods: ['POST'] } }, { hierarchy: [level()] }),
    'a request that matches no rule would skip it'
  ],
  [rule({ reserved_tokens: 600 }, { hierarchy: [level()] }), 'can never fit the capacity 500 of budget "org"']
]

t.test('each mistake is refused with its place, its value and what was expected', async (t) => {
  for (const [block, expected] of MISTAKES) {
    const error = await load({ filters: [block] })
    t.ok(error instanceof ConfigError && error.message.includes(expected), expected, {
      found: error?.message
    })
  }
})

t.test('all faults are listed at once', async (t) => {
  const rules = [
    { name: 'a', ...hourly, capcity: 5 },
    { name: 'b', ...hourly, refill_rate: 1 }
  ]
  const { faults } = await load({
    onusage() {},
    subject: 'id',
    filters: [rate({ rate: -1 }), filter({ rules })]
  })
  t.same(
    faults.map(({ path }) => path.join('.')),
    ['onusage', 'subject', 'filters.0.rate', 'filters.1.rules.0.capcity', 'filters.1.rules.1.refill_rate']
  )
})

t.test('no error shows a password', async (t) => {
  process.env.PRAXIS_TEST_SECRET = 'hunter2'
  const blocks = [
    valkey({ url: 'redis//user:hunter2@host' }),
    valkey({ url: ['redis://user:hunter2@host'] }),
    filter({ backend: 'redis://user:hunter2@host' }),
    filter({ backend: { kind: 'redis://user:hunter2@host' } }),
    sentinel({ endpoints: 'user:hunter2@host' }),
    sentinel({ redis_pasword: 'hunter2' }),
    rule({ window: '${PRAXIS_TEST_SECRET}' })
  ]
  for (const block of blocks) t.notMatch((await load({ filters: [block] })).message, 'hunter2')
})

t.test('quoted numbers, empty fields and variables give what a clean block gives', async (t) => {
  process.env.PRAXIS_TEST_CAPACITY = '2000'
  const written = tokenFilter(
    { capacity: '${PRAXIS_TEST_CAPACITY}', window: '1d', reserved_tokens: '100', weights: null },
    { include_usage: 'false', max_keys: '1_000' }
  )
  written.rules[0].match = { headers: { 'X-Tier': 1, 'x-literal': '$${NOT_A_VARIABLE}' } }
  const before = structuredClone(written)
  const { post } = await startProxy(t, { filters: [written] })
  t.equal((await post({}, { headers: { 'x-tier': '1', 'x-literal': '${NOT_A_VARIABLE}' } })).remaining, 1900)
  t.strictSame(written, before, "the user's object is left as it was")
})

t.test('any value in any field gives a ConfigError or a working filter, never a crash', async (t) => {
  const fieldsOf = (schema) => fc.constantFrom(...Object.keys(schema.properties))
  const { token_rate_limit: tokenSchema, rate_limit: rateSchema } = filterSchemas
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.constantFrom([null], [{}], { header: null }, '1h', 5)
  )
  const blocks = fc.oneof(
    fc.tuple(fieldsOf(rateSchema), value).map(([field, junk]) => rate({ [field]: junk })),
    fc.tuple(fieldsOf(tokenSchema), value).map(([field, junk]) => filter({ [field]: junk })),
    fc
      .tuple(fieldsOf(tokenSchema.properties.rules.items), value)
      .map(([field, junk]) => rule({ [field]: junk }))
  )
  const property = fc.property(blocks, async (block) => {
    const error = await load({ filters: [block] })
    if (error && !(error instanceof ConfigError)) throw error
  })
  await t.resolves(fc.assert(property, { seed: 20270102, numRuns: 1000 }))
})

t.test('a block that contains itself is refused', async (t) => {
  const block = filter({})
  block.rules[0].match = block
  block.key = block
  t.match((await load({ filters: [block] })).message, 'is nested more than')
})

t.test('the schemas are valid JSON Schema', async (t) => {
  for (const schema of [...Object.values(filterSchemas), pluginOptions, routeConfig]) {
    t.ok(new Ajv().validateSchema(schema))
  }
})

t.test('start-up warns of a long budget in memory, and of an identity that nothing provides', async (t) => {
  const monthly = tokenFilter(
    { algorithm: 'calendar', period: 'month', capacity: 5 },
    { key: 'authenticated_subject' }
  )
  const { logs } = await startProxy(t, { filters: [monthly] })
  t.match(
    logs.filter(({ level }) => level === 40),
    [{ msg: /a restart resets it/, rule: 'all' }, { msg: /the plugin has no "subject" option/ }]
  )
})
