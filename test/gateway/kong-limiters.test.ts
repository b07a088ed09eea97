import t from 'tap'
import { until, uses } from '../support/proxy.js'
import { freePort, startValkey } from '../support/valkey.js'
import { consumer, kong, serve, statuses, tokenPlugin } from './support.js'

const AI = 'ai-rate-limiting-advanced'
const [ADA, BOB] = [{ apikey: 'ada-key' }, { apikey: 'bob-key' }]
const limited = (name, config, fields) =>
  kong({
    consumers: [consumer('ada'), consumer('bob')],
    plugins: [{ name: 'key-auth' }, { name, config }],
    ...fields
  })
const openai = (limit, size = 60) => [{ name: 'openai', limit, window_size: size }]

/** It reserves 21 tokens and uses 30. */
const SMALL = { max_tokens: 15, a: 1 }

t.test("rate-limiting counts in calendar windows, with Kong's headers and body", async (t) => {
  const { get, clock } = await serve(t, limited('rate-limiting', { minute: 2, hour: 3 }))
  clock.advance(45_000)
  t.has((await get('/', ADA)).headers, {
    'x-ratelimit-limit-minute': '2',
    'x-ratelimit-remaining-minute': '1',
    'x-ratelimit-limit-hour': '3',
    'x-ratelimit-remaining-hour': '2',
    'ratelimit-limit': '2',
    'ratelimit-remaining': '1',
    'ratelimit-reset': '15'
  })
  await get('/', ADA)
  const refused = await get('/', ADA)
  t.match([refused.status, refused.json()], [429, { message: 'API rate limit exceeded', request_id: String }])
  t.has(
    refused.headers,
    { 'retry-after': '15', 'x-ratelimit-remaining-hour': '1' },
    'a refused request is not counted'
  )
  t.equal((await get('/', BOB)).status, 200)

  clock.advance(15_000)
  t.has((await get('/', ADA)).headers, {
    'ratelimit-limit': '3',
    'ratelimit-remaining': '0',
    'ratelimit-reset': '3540'
  })
  t.equal((await get('/', ADA)).status, 429)
})

t.test('its error and headers can be changed', async (t) => {
  const { get } = await serve(
    t,
    limited('rate-limiting', {
      second: 1,
      hide_client_headers: true,
      error_code: 403,
      error_message: 'Slow down'
    })
  )
  await get('/', ADA)
  const refused = await get('/', ADA)
  t.same([refused.status, refused.json().message], [403, 'Slow down'])
  t.notMatch(Object.keys(refused.headers).join(), /ratelimit|retry/)
})

t.test('limit_by chooses who shares a counter, and falls back to the address', async (t) => {
  const second = { apikey: 'second-key' }
  const consumers = [
    { username: 'ada', groups: ['pro'], keyauth_credentials: [{ key: 'ada-key' }, { key: 'second-key' }] },
    consumer('bob', { groups: ['pro'] })
  ]
  const from = (address) => ({ ...ADA, 'x-forwarded-for': address })
  const team = (name) => ({ ...ADA, 'x-team': name })
  const cases = [
    [{ limit_by: 'consumer' }, [ADA, second, BOB], [200, 429, 200]],
    [{ limit_by: 'credential' }, [ADA, second, ADA], [200, 200, 429]],
    [{ limit_by: 'consumer-group' }, [from('10.0.0.1'), BOB], [200, 429]],
    [{ limit_by: 'service' }, [from('10.0.0.1'), BOB], [200, 429]],
    [{ limit_by: 'ip' }, [from('10.0.0.1'), from('10.0.0.2'), from('::ffff:10.0.0.1')], [200, 200, 429]],
    [{ limit_by: 'path', path: '/x' }, [from('10.0.0.1'), BOB], [200, 429]],
    [
      { limit_by: 'header', header_name: 'X-Team' },
      [team('a'), team('a'), team('127.0.0.1'), team('b'.repeat(900)), ADA, BOB],
      [200, 429, 200, 200, 200, 429]
    ],
    [{ limit_by: 'header', header_name: 'apikey' }, [ADA, BOB, ADA], [200, 200, 429]]
  ]
  for (const [config, callers, expected] of cases) {
    const { get } = await serve(
      t,
      limited('rate-limiting', { minute: 1, ...config }, { consumers, consumer_groups: [{ name: 'pro' }] }),
      { trustProxy: true }
    )
    t.same(await statuses(callers.length, () => get('/x', callers.shift())), expected, config.limit_by)
  }
})

t.test("a global instance counts across routes, and a route's or consumer's replaces it", async (t) => {
  const perMinute = (minute) => [{ name: 'rate-limiting', config: { minute } }]
  const routes = [{ paths: ['/a'] }, { paths: ['/b'] }, { paths: ['/own'], plugins: perMinute(2) }]
  const consumers = [consumer('ada'), consumer('bob', { plugins: perMinute(3) })]
  const { get } = await serve(
    t,
    limited('rate-limiting', { minute: 1 }, { consumers, services: [{ url: '${UPSTREAM}', routes }] })
  )
  t.same([(await get('/a', ADA)).status, (await get('/b', ADA)).status], [200, 429])
  t.same(await statuses(3, () => get('/own', ADA)), [200, 200, 429])
  t.same(await statuses(4, () => get('/own', BOB)), [200, 200, 200, 429])
})

t.test("ai-rate-limiting-advanced reserves and settles, with Kong's headers and body", async (t) => {
  const { chat, clock } = await serve(t, limited(AI, { llm_providers: openai([70, 1000], [30, 3600]) }))
  await chat(ADA, SMALL)
  const { headers } = await chat(ADA, SMALL)
  t.has(headers, {
    'x-ai-ratelimit-limit-30-openai': '70',
    'x-ai-ratelimit-remaining-30-openai': '19',
    'x-ai-ratelimit-limit-hour-openai': '1000',
    'x-ai-ratelimit-remaining-hour-openai': '949'
  })
  const refused = await chat(ADA, SMALL)
  t.same(
    [refused.status, refused.json()],
    [429, { message: 'AI token rate limit exceeded for provider(s): openai' }]
  )
  t.hasProps(refused.headers, [
    'x-ai-ratelimit-retry-after',
    'x-ai-ratelimit-retry-after-30-openai',
    'x-ai-ratelimit-reset',
    'x-ai-ratelimit-reset-30-openai'
  ])
  t.equal((await chat(BOB, SMALL)).status, 200)
  t.match((await chat(BOB, { max_tokens: 500 })).json().message, 'above the whole limit')
  clock.advance(Number(refused.headers['retry-after']) * 1000)
  t.equal((await chat(ADA, SMALL)).status, 200)
})

t.test('a fixed window ends on the clock, and tokens_count_strategy chooses what counts', async (t) => {
  const config = { llm_providers: openai(25), window_type: 'fixed', tokens_count_strategy: 'prompt_tokens' }
  const { chat, clock } = await serve(t, limited(AI, config), { handle: uses({ input: 10, output: 500 }) })
  clock.advance(59_000)
  t.same(await statuses(3, () => chat(ADA, SMALL)), [200, 200, 429])
  clock.advance(1000)
  t.equal((await chat(ADA, SMALL)).status, 200)
})

t.test("each service draws on its provider's limit", async (t) => {
  const services = ['openai', 'azure', 'mistral'].map((name) => ({
    name,
    url: '${UPSTREAM}',
    tags: [`provider:${name}`],
    routes: [{ paths: [`/${name}`] }]
  }))
  const providers = [...openai(40), { name: 'azure', limit: 70, window_size: 60 }]
  const { chat, logs } = await serve(t, limited(AI, { llm_providers: providers }, { services }))
  const to = (name) => statuses(3, () => chat(ADA, SMALL, `/${name}/v1/chat/completions`))
  t.same(
    [await to('openai'), await to('azure'), await to('mistral')],
    [
      [200, 429, 429],
      [200, 200, 429],
      [200, 200, 200]
    ]
  )
  t.ok(logs.some(({ msg }) => /has no entry for mistral/.test(msg)))
})

t.test('every policy that matches applies, and the fallback only when none does', async (t) => {
  const limits = (limit) => [{ limit, window_size: 90 }]
  const policies = [
    { match: [{ type: 'consumer', values: ['ada'] }], limits: limits(100) },
    {
      match: [
        { type: 'model', values: ['Big'] },
        { type: 'consumer', partition_by: true }
      ],
      limits: limits(40)
    },
    { id: 'rest', limits: limits(70) }
  ]
  const { chat } = await serve(t, limited(AI, { policies }))
  const big = { max_tokens: 15, model: 'big' }
  const windowsOf = ({ headers }) =>
    Object.keys(headers).flatMap((name) => name.match(/(?<=ratelimit-limit-).*/) ?? [])
  t.same(windowsOf(await chat(ADA, big)), ['90-policy-1', '90-policy-2'])
  t.match((await chat(ADA, big)).json().message, /policy-2$/)
  t.same(windowsOf(await chat(BOB, big)), ['90-policy-2'])
  t.same(windowsOf(await chat(BOB, SMALL)), ['90-rest'])
  t.has(
    (await chat(ADA, SMALL)).headers,
    { 'x-ai-ratelimit-remaining-90-policy-1': '49' },
    'the refused call left nothing held'
  )
  t.equal((await chat(BOB, '{"model":"big",')).status, 400, 'a broken body is no way past a model')
})

t.test('instances with one namespace share their counters', async (t) => {
  const plugins = [{ name: AI, config: { llm_providers: openai(40), namespace: 'pool' } }]
  const { chat } = await serve(
    t,
    kong({
      services: [
        {
          url: '${UPSTREAM}',
          routes: [
            { paths: ['/a'], plugins },
            { paths: ['/b'], plugins }
          ]
        }
      ]
    })
  )
  t.same([(await chat({}, SMALL, '/a')).status, (await chat({}, SMALL, '/b')).status], [200, 429])
})

t.test("a later filter gets the consumer's own attributes", async (t) => {
  const plugins = [
    { name: 'key-auth' },
    { name: AI, config: { llm_providers: openai(500), identifier: 'ip' } },
    tokenPlugin({}, { key: { attribute: 'team' } })
  ]
  const gateway = await serve(t, kong({ consumers: [consumer('ada', { tags: ['team:search'] })], plugins }))
  t.equal((await gateway.chat(ADA, SMALL)).status, 200)
  t.same(
    gateway.records.map(({ rule, attributes, cost }) => [rule, attributes, cost]),
    [
      ['openai', { team: 'search' }, 30],
      ['all', { team: 'search' }, 30]
    ]
  )
})

t.test('with Redis, two gateways share both limiters', async (t) => {
  const password = 'p@ss:w/rd'
  const { port } = await startValkey(t, { config: [`requirepass "${password}"`] })
  const routes = [
    {
      paths: ['/requests'],
      plugins: [
        {
          name: 'rate-limiting',
          config: {
            year: 1,
            policy: 'redis',
            redis_host: '127.0.0.1',
            redis_port: port,
            redis_password: '{vault://env/store-password}'
          }
        }
      ]
    },
    {
      paths: ['/tokens'],
      plugins: [
        {
          name: AI,
          config: {
            llm_providers: openai(1000, 3600),
            strategy: 'redis',
            redis: { host: '127.0.0.1', port, password, database: 2 }
          }
        }
      ]
    }
  ]
  const start = () =>
    serve(t, kong({ services: [{ url: '${UPSTREAM}', routes }] }), { env: { STORE_PASSWORD: password } })
  const [first, second] = [await start(), await start()]
  t.same([(await first.get('/requests')).status, (await second.get('/requests')).status], [200, 429])
  await first.chat({}, SMALL, '/tokens')
  await first.stop()
  t.has((await second.chat({}, SMALL, '/tokens')).headers, { 'x-ai-ratelimit-remaining-hour-openai': '949' })
  await second.stop()
})

t.test('while Redis is down, each limiter does as Kong does and the gateway stays ready', async (t) => {
  const redis = { host: '127.0.0.1', port: await freePort(), timeout: 100 }
  const requests = (faultTolerant) => [
    { name: 'rate-limiting', config: { minute: 1, policy: 'redis', redis, fault_tolerant: faultTolerant } }
  ]
  const routes = [
    { paths: ['/tolerant'], plugins: requests(true) },
    { paths: ['/strict'], plugins: requests(false) },
    {
      paths: ['/tokens'],
      plugins: [{ name: AI, config: { llm_providers: openai(40), strategy: 'redis', redis } }]
    }
  ]
  const { get, chat, adminUrl, logs } = await serve(t, kong({ services: [{ url: '${UPSTREAM}', routes }] }))
  await until(() => logs.some(({ msg }) => msg.startsWith('rate limit store')))
  t.same(await statuses(2, () => get('/tolerant')), [200, 200])
  t.equal((await get('/strict')).status, 500)
  t.same(await statuses(2, () => chat({}, SMALL, '/tokens')), [200, 429], 'tokens are counted locally')
  t.equal((await fetch(`${adminUrl}/readyz`)).status, 200)
})
