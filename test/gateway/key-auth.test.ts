import t from 'tap'
import { FIXTURES } from '../support/provider-fixtures.js'
import { sends } from '../support/proxy.js'
import { sdkCalls } from '../support/sdks.js'
import { consumer, kong, serve, tokenPlugin } from './support.js'

const guarded = (config, fields = {}) =>
  kong({
    consumers: [consumer('ada'), consumer('guest')],
    ...fields,
    plugins: [{ name: 'key-auth', config }, ...(fields.plugins ?? [])]
  })

const hasKey = ({ url, headers }, key) => JSON.stringify([url, headers]).includes(key)

t.test(
  "the official SDKs need only a base URL and a key, and the upstream gets the provider's",
  async (t) => {
    const providerKeys = [
      'authorization:Bearer provider-key',
      'x-api-key:provider-key',
      'x-goog-api-key:provider-key'
    ]
    const gateway = await serve(
      t,
      guarded(
        {},
        {
          consumers: [consumer('test')],
          plugins: [
            tokenPlugin({ capacity: 100_000 }, { key: 'authenticated_subject' }),
            { name: 'request-transformer', config: { add: { headers: providerKeys } } }
          ]
        }
      )
    )
    const calls = sdkCalls(gateway.url)
    const cases = [
      ['chat', 'openaiChat', 'authorization'],
      ['messages', 'anthropic', 'x-api-key'],
      ['gemini', 'gemini', 'x-goog-api-key']
    ]
    for (const [call, fixture, header] of cases) {
      for (const stream of [false, true]) {
        gateway.upstream.handle = sends(
          FIXTURES[stream ? `${fixture}Stream` : fixture]({ usage: { input: 10, output: 20 } })
        )
        await calls[call](stream)
        t.match(gateway.seen().headers[header], /provider-key$/, `${call}, stream ${stream}`)
        t.notOk(hasKey(gateway.seen(), 'test-key'))
        t.match(gateway.records.at(-1), { subject: 'test', cost: 30 })
      }
    }
    t.equal(gateway.records.length, 6)
  }
)

t.test("a request without one valid key gets Kong's 401", async (t) => {
  const gateway = await serve(t, guarded({ realm: 'models' }))
  const cases = [
    ['/', {}, 'No API key found in request'],
    ['/?apikey=', { apikey: '' }, 'No API key found in request'],
    ['/', { apikey: 'wrong' }, 'Unauthorized'],
    ['/', { authorization: 'Bearer wrong' }, 'Unauthorized'],
    ['/', { apikey: 'constructor' }, 'Unauthorized'],
    ['/', { apikey: ['ada-key', 'ada-key'] }, 'Duplicate API key found'],
    ['/?apikey=ada-key&apikey=ada-key', {}, 'Duplicate API key found']
  ]
  for (const [path, headers, message] of cases) {
    const answer = await gateway.get(path, headers)
    t.same(
      [answer.status, answer.json().message, answer.headers['www-authenticate']],
      [401, message, 'Key realm="models"']
    )
  }
  t.equal(gateway.upstream.requests.length, 0)
})

t.test('with key_names written out, only those names count, and the value is compared whole', async (t) => {
  const gateway = await serve(t, guarded({ key_names: ['Authorization', 'token'] }))
  t.equal((await gateway.get('/', { authorization: 'Bearer ada-key' })).status, 401)
  t.equal((await gateway.get('/', { 'x-api-key': 'ada-key', apikey: 'ada-key' })).status, 401)
  t.equal((await gateway.get('/', { authorization: 'ada-key' })).status, 200)
  t.equal((await gateway.get('/?token=ada-key')).status, 200)
})

t.test('key_in_header and key_in_query each close their way in', async (t) => {
  for (const [config, expected] of [
    [{ key_in_header: false }, [401, 401, 200]],
    [{ key_in_query: false }, [200, 200, 401]]
  ]) {
    const { get } = await serve(t, guarded(config))
    const answers = [
      await get('/', { apikey: 'ada-key' }),
      await get('/', { 'api-key': 'ada-key' }),
      await get('/?apikey=ada-key')
    ]
    t.same(
      answers.map(({ status }) => status),
      expected
    )
  }
})

t.test("a consumer's key reaches no upstream, wherever it was sent", async (t) => {
  const routes = [
    { paths: ['/open'] },
    { paths: ['/'], plugins: [{ name: 'key-auth', config: { anonymous: 'guest' } }] }
  ]
  const gateway = await serve(
    t,
    kong({ consumers: [consumer('ada'), consumer('guest')], services: [{ url: '${UPSTREAM}', routes }] })
  )
  const everywhere = {
    apikey: 'ada-key',
    authorization: 'bearer ada-key',
    'x-api-key': 'ada-key',
    'api-key': ['x', 'ada-key']
  }
  for (const path of ['/?a=1&api%6bey=ada%2Dkey&b=%20&key=ada-key', '/open?a=1&apikey=ada-key&b=%20']) {
    await gateway.get(path, everywhere)
    t.equal(gateway.seen().url, '/?a=1&b=%20')
    t.notOk(hasKey(gateway.seen(), 'ada-key'), path)
  }
  await gateway.get('/', { 'x-api-key': 'ada-key', authorization: 'Bearer own-provider-key' })
  t.has(
    gateway.seen().headers,
    { 'x-consumer-username': 'ada', authorization: 'Bearer own-provider-key' },
    "a client's own provider key stays"
  )
})

t.test("request-transformer replaces a header that held a consumer's key", async (t) => {
  const replace = { headers: ['authorization:Bearer provider-key', 'x-api-key:provider-key'] }
  const gateway = await serve(
    t,
    guarded({}, { plugins: [{ name: 'request-transformer', config: { replace } }] })
  )
  await gateway.get('/', { authorization: 'Bearer ada-key' })
  const { headers } = gateway.seen()
  t.same([headers.authorization, headers['x-api-key']], ['Bearer provider-key', undefined])
})

t.test('hide_credentials: false lets the key through', async (t) => {
  const gateway = await serve(t, guarded({ hide_credentials: false }))
  await gateway.get('/', { apikey: 'ada-key' })
  t.equal(gateway.seen().headers.apikey, 'ada-key')
})

t.test('a client can neither forge nor remove consumer headers', async (t) => {
  const routes = [
    { paths: ['/open'] },
    { paths: ['/'], plugins: [{ name: 'key-auth', config: { anonymous: 'guest' } }] }
  ]
  const consumers = [
    { id: 'id-1', username: 'Zoë', keyauth_credentials: [{ id: 'key-1', key: 'zoe-key' }] },
    { id: 'id-2', custom_id: 'guest' }
  ]
  const gateway = await serve(t, kong({ consumers, services: [{ url: '${UPSTREAM}', routes }] }))
  const names = [
    'x-consumer-id',
    'x-consumer-username',
    'x-consumer-custom-id',
    'x-consumer-groups',
    'x-credential-identifier',
    'x-anonymous-consumer',
    'x-authenticated-groups',
    'x_consumer_id',
    'x.consumer.id'
  ]
  const forged = {
    ...Object.fromEntries(names.map((name) => [name, 'admin'])),
    connection: 'X-Consumer-ID, x-anonymous-consumer'
  }
  async function told(path, headers) {
    await gateway.get(path, { ...forged, ...headers })
    const pairs = Object.entries(gateway.seen().headers).filter(([name]) => names.includes(name))
    return Object.fromEntries(pairs.map(([name, value]) => [name, Buffer.from(value, 'latin1').toString()]))
  }
  t.same(await told('/open'), {})
  t.same(await told('/', { apikey: 'zoe-key' }), {
    'x-consumer-id': 'id-1',
    'x-consumer-username': 'Zoë',
    'x-credential-identifier': 'key-1'
  })
  t.same(await told('/', { apikey: 'wrong' }), {
    'x-consumer-id': 'id-2',
    'x-consumer-custom-id': 'guest',
    'x-anonymous-consumer': 'true'
  })
})

t.test('run_on_preflight: false lets only OPTIONS through', async (t) => {
  const { get } = await serve(t, guarded({ run_on_preflight: false }))
  t.same([(await get('/', {}, { method: 'OPTIONS' })).status, (await get('/')).status], [200, 401])
})

t.test('the consumer is the subject, and its tags and groups are attributes', async (t) => {
  const gateway = await serve(
    t,
    guarded(
      {},
      {
        consumers: [consumer('ada', { tags: ['team:search', 'plain'], groups: [{ name: 'pro' }] })],
        consumer_groups: [{ name: 'pro' }, { name: 'beta', consumers: [{ username: 'ada' }] }],
        plugins: [tokenPlugin({ match: { attributes: { groups: 'pro' } } }, { key: { attribute: 'team' } })]
      }
    )
  )
  await gateway.chat({ apikey: 'ada-key' })
  t.equal(gateway.records[0].subject, 'ada')
  t.same(gateway.records[0].attributes, { team: 'search', groups: ['beta', 'pro'] })
})

t.test('no log line, error or metric holds a key or a name', async (t) => {
  const transformer = {
    name: 'request-transformer',
    config: { add: { headers: ['authorization:Bearer provider-key'] } }
  }
  const ownLimits = [
    tokenPlugin({ window: '2d', reserved_tokens: 600 }),
    { name: 'rate-limiting', config: { day: 100 } }
  ]
  const lines = []
  const gateway = await serve(
    t,
    guarded({}, { consumers: [consumer('lovelace', { plugins: ownLimits })], plugins: [transformer] }),
    {
      logger: { level: 'trace', stream: { write: (line) => lines.push(line) } },
      handle: (_request, response) => response.destroy()
    }
  )
  const query = '?apikey=lovelace-key'
  const answers = []
  for (const path of ['/v1/chat/completions', '/v1/chat/completions', '/%zz', '/a/..%2fb'])
    answers.push(await gateway.chat({}, {}, path + query))
  answers.push(
    await gateway.chat({ 'content-type': 'no type' }, {}, `/${query}`),
    await gateway.get(`/${query}`, {}, { method: 'PURGE' })
  )
  t.same(
    answers.map(({ status }) => status),
    [502, 429, 400, 429, 415, 404]
  )
  const metrics = await (await fetch(`${gateway.adminUrl}/metrics`)).text()
  t.match(metrics, 'praxis_trl_requests_total{rule="all",result="denied"} 2')
  t.notMatch([...lines, ...answers.map(({ text }) => text), metrics].join('\n'), /lovelace|provider-key/)
})
