import t from 'tap'
import { consumer, faultsOf, kong, serve, tokenPlugin } from './support.js'

t.test('every unsupported part is named at once, by line and column', async (t) => {
  const faults = await faultsOf(
    t,
    `_format_version: "3.0"
certificates: [{ cert: x }]
services:
  - name: models
    url: \${UPSTREAM}
    client_certificate: { id: x }
    routes:
      - paths: [/]
        path_handling: v1
        plugins:
          - name: jwt
          - name: key-auth
            config: { key_in_body: true }
consumers:
  - username: ada
    acls: [{ group: admin }]
plugins:
  - name: token_rate_limit
    service: models
    config:
      rules:
        - { name: all, algorithm: sliding_window, window: 1h, capacty: 5 }
`
  )
  t.same(
    faults.map((fault) => fault.split(': ', 2).join(' ')),
    [
      '2:1 certificates',
      '6:5 services[0].client_certificate',
      '9:9 services[0].routes[0].path_handling',
      '11:13 services[0].routes[0].plugins[0].name',
      '13:23 services[0].routes[0].plugins[1].config.key_in_body',
      '16:5 consumers[0].acls',
      '22:63 plugins[0].config.rules[0].capacty'
    ]
  )
  t.match(faults[3], 'the plugin "jwt" is not supported')
  t.match(faults[6], 'Did you mean "capacity"?')
})

const service = (fields) => ({ services: [{ name: 'models', url: '${UPSTREAM}', ...fields }] })
const route = (fields) => service({ routes: [{ paths: ['/'], ...fields }] })
const plugin = (name, config, fields) => ({
  consumers: [consumer('ada')],
  plugins: [{ name, config, ...fields }]
})
const pool = (fields) => ({
  ...service({ url: 'http://pool' }),
  upstreams: [{ name: 'pool', targets: [{ target: 'a' }, { target: 'b' }], ...fields }]
})
const ai = (config) => plugin('ai-rate-limiting-advanced', config)
const provider = (name, limit = 1) => ({ name, limit, window_size: 1 })
const inRedis = (host) => ({
  plugins: [{ name: 'rate-limiting', config: { minute: 1, policy: 'redis', redis: { host } } }]
})
const named = tokenPlugin({}, { name: 'one' })

const MISTAKES = [
  [{ _format_version: '4.0' }, '_format_version: got "4.0"'],
  [{ service: [] }, 'unknown field. Did you mean "services"?'],
  [{ services: { name: 'x' } }, 'services: got a map; expected a list'],
  [{ services: [null, 'x'] }, 'services[0]: got null; expected a map'],
  [service({ url: null }), 'needs a "url" or a "host"'],
  [service({ url: 'grpc://host.test' }), 'url: expected an http:// or https:// address'],
  [service({ url: null, host: 'host.test', protocol: 'tcp' }), 'protocol: got "tcp"'],
  [route({ paths: [] }), 'needs at least one of paths, methods, hosts and headers'],
  [route({ paths: ['~/(?!admin)'] }), 'paths[0]: is not a valid regex'],
  [route({ headers: { Host: ['a'] } }), 'use "hosts"'],
  [route({ protocols: ['grpc'] }), 'protocols[0]: got "grpc"'],
  [route({ expression: 'http.path == "/"' }), 'the expressions router'],
  [
    { routes: [{ paths: ['/'], service: 'model' }] },
    'expected the name of a service in this file. Did you mean "models"?'
  ],
  [pool({ targets: [{ target: 'a', weight: 0 }] }), 'has no target with a weight above 0'],
  [pool({ algorithm: 'latency' }), 'only round-robin'],
  [pool({ healthchecks: { passive: { unhealthy: { timeouts: 3 } } } }), 'healthchecks: are not supported'],
  [{ targets: [{ target: 'a' }] }, 'targets[0].upstream: is required'],
  [{ consumers: [{ tags: ['x'] }] }, 'needs a "username" or a "custom_id"'],
  [{ consumers: [{ username: 'a' }, { username: 'a' }] }, 'consumers[1].username: got "a"; an earlier one'],
  [{ consumers: [{ username: 'a' }, { custom_id: 'a' }] }, 'would share budgets with another consumer'],
  [
    { consumers: [consumer('a'), { ...consumer('a'), username: 'b' }] },
    'is the same key as at consumers[0].keyauth_credentials[0]'
  ],
  [{ consumers: [{ username: 'a', keyauth_credentials: [{}] }] }, 'key: is required'],
  [{ consumers: [{ username: 'a', keyauth_credentials: [{ key: 'k', ttl: 60 }] }] }, 'keys that expire'],
  [{ consumers: [consumer('a', { groups: ['none'] })] }, 'expected the name of a consumer_group'],
  [{ keyauth_credentials: [{ key: 'k' }] }, 'consumer: is required'],
  [plugin('keyauth'), 'Did you mean "key-auth"?'],
  [plugin('key-auth', {}, { consumer: 'ada' }), 'runs before the consumer is known'],
  [plugin('key-auth', { anonymous: 'nobody' }), 'anonymous: got "nobody"'],
  [plugin('key-auth', {}, { protocols: ['grpc'] }), 'would never run'],
  [plugin('key-auth', {}, { ordering: { before: { access: ['cors'] } } }), 'the order of plugins'],
  [{ plugins: [{ name: 'cors' }, { name: 'cors' }] }, 'plugins[1]: repeats the plugin at plugins[0]'],
  [plugin('rate-limiting', {}), 'needs at least one of second'],
  [plugin('rate-limiting', { minute: 5, day: 4 }), 'day: is lower than the limit for "minute"'],
  [plugin('rate-limiting', { minute: 5, policy: 'cluster' }), 'policy: got "cluster"'],
  [plugin('rate-limiting', { minute: 5, policy: 'redis' }), 'redis.host: is required'],
  [plugin('rate-limiting', { minute: 5, limit_by: 'header' }), 'header_name: is required'],
  [plugin('rate-limiting', { minute: 5, redis: { sentinel_master: 'm' } }), 'does not support Sentinel'],
  [
    { consumers: [consumer('ada', inRedis('a.test'))], ...inRedis('b.test') },
    'needs the same Redis settings'
  ],
  [ai({}), 'needs either "llm_providers" or "policies"'],
  [
    ai({ llm_providers: [provider('openai'), provider('azure')] }),
    'the provider of service "models" is not known'
  ],
  [ai({ llm_providers: [provider('requestPrompt')] }), 'got "requestPrompt"'],
  [ai({ llm_providers: [provider('openai', [1, 2])] }), 'as many limits as window sizes'],
  [ai({ llm_providers: [provider('openai')], tokens_count_strategy: 'cost' }), 'got "cost"'],
  [
    ai({
      policies: [{ match: [{ type: 'ip', values: ['10.0.0.0/8'] }], limits: [{ limit: 1, window_size: 1 }] }]
    }),
    'ranges are not supported'
  ],
  [
    ai({ policies: [1, 2].map((limit) => ({ limits: [{ limit, window_size: 1 }] })) }),
    'policies[1]: would share counters'
  ],
  [plugin('request-transformer', { add: { headers: ['a:$(headers.b)'] } }), 'template'],
  [plugin('request-transformer', { add: { headers: ['content-length:1'] } }), 'cannot set content-length'],
  [plugin('request-transformer', { add: { headers: ['a:b\r\nc:d'] } }), 'on one line'],
  [plugin('request-transformer', { remove: { body: ['a'] } }), 'changing the body'],
  [
    plugin('rate_limit', { filter: 'token_rate_limit', mode: 'global', rate: 1, burst: 1 }),
    'filter: is not rate_limit'
  ],
  [{ ...service({ plugins: [named] }), plugins: [named] }, 'would share a budget with']
]

t.test('a mistake is refused with its cause', async (t) => {
  for (const [fields, cause] of MISTAKES) t.match((await faultsOf(t, kong(fields)))[0], cause, cause)
})

t.test('a well-known host names its provider', async (t) => {
  const hosts = [
    'api.openai.com',
    'mine.openai.azure.com',
    'api.anthropic.com',
    'bedrock-runtime.eu-west-1.amazonaws.com',
    'generativelanguage.googleapis.com'
  ]
  // No route leads to these services, and the gateway never listens.
  const file = (names) =>
    kong({
      ...ai({ llm_providers: [provider('openai'), provider('azure')] }),
      services: names.map((host) => ({ name: host, host }))
    })
  t.same(await faultsOf(t, file(hosts)), [])
  t.match(await faultsOf(t, file(['api.openai.com.example.test'])), [/is not known/])
})

t.test('what decK writes out but asks for nothing loads, and a disabled plugin only warns', async (t) => {
  const off = { interval: 0, http_failures: 0, http_statuses: [500] }
  const gateway = await serve(t, {
    _format_version: '3.0',
    _transform: false,
    _info: { select_tags: ['a'], defaults: {} },
    certificates: [],
    upstreams: [
      {
        name: 'pool',
        algorithm: 'least-connections',
        hash_on_cookie_path: '/',
        slots: 10000,
        healthchecks: { active: { unhealthy: off }, passive: { unhealthy: off } }
      }
    ],
    targets: [{ target: '${ENDPOINT}', upstream: { name: 'pool' } }],
    services: [
      {
        id: 's1',
        host: 'pool',
        path: null,
        tls_verify: null,
        ca_certificates: null,
        created_at: 1,
        tags: null
      }
    ],
    routes: [
      {
        service: { id: 's1' },
        paths: ['/'],
        hosts: null,
        snis: null,
        path_handling: 'v0',
        request_buffering: true
      }
    ],
    consumers: [{ username: 'ada', custom_id: null }],
    keyauth_credentials: [{ key: 'ada-key', consumer: { username: 'ada' }, ttl: null }],
    plugins: [
      { name: 'jwt', enabled: false, config: { secret_is_base64: true } },
      {
        name: 'key-auth',
        route: null,
        protocols: ['grpc', 'http', 'https'],
        config: { anonymous: null, key_in_body: false }
      },
      {
        name: 'request-transformer',
        config: { http_method: null, rename: { headers: [], body: [] }, replace: { uri: null } }
      }
    ]
  })
  t.same(
    [(await gateway.get('/')).status, (await gateway.get('/', { apikey: 'ada-key' })).status],
    [401, 200]
  )
  t.match(
    gateway.logs.filter(({ level }) => level === 40),
    { length: 1, 0: { msg: /"jwt" is not supported, but it is disabled/ } }
  )
})
