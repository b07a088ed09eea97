import t from 'tap'
import { stringify } from 'yaml'
import { createGateway } from '../../lib/gateway/index.js'
import { consumer, faultsOf, kong, serve } from './support.js'

const HEAD = `_format_version: "3.0"
services:
  - url: \${UPSTREAM}
    routes: [{ paths: [/] }]
`
const GUARDED = `${HEAD}plugins: [{ name: key-auth }]\n`
const withKey = (key) =>
  `${GUARDED}consumers:\n  - username: ada\n    keyauth_credentials:\n      - key: ${key}\n`

t.test('anchors and merge keys work, and a field beats a merged one', async (t) => {
  const gateway = await serve(
    t,
    `_format_version: 3.0
x-base: &base { minute: 5, hour: 50 }
x-more: &more { <<: *base, hour: 60, day: 600 }
services:
  - url: \${UPSTREAM}
    routes:
      - paths: [/a]
        plugins: &limits
          - name: rate-limiting
            config: { minute: 7, <<: [*more, { day: 1, year: 6000 }] }
      - { paths: [/b], plugins: *limits }
`
  )
  for (const path of ['/a', '/b']) {
    const { headers } = await gateway.get(path)
    t.same(
      ['minute', 'hour', 'day', 'year'].map((period) => headers[`x-ratelimit-limit-${period}`]),
      ['7', '60', '600', '6000']
    )
    t.equal(headers['ratelimit-remaining'], '6', 'each use of an anchor has its own counter')
  }
})

t.test('a file reads the same however it was saved', async (t) => {
  const text = withKey('ada-key')
  const forms = {
    'byte order mark': `\ufeff${text}`,
    CRLF: text.replaceAll('\n', '\r\n'),
    CR: text.replaceAll('\n', '\r'),
    'document markers': `---\n${text}...\n---\n`,
    JSON: JSON.stringify(kong({ consumers: [consumer('ada')], plugins: [{ name: 'key-auth' }] }), null, '\t')
  }
  for (const [name, form] of Object.entries(forms)) {
    const { get } = await serve(t, form)
    t.same([(await get('/')).status, (await get('/', { apikey: 'ada-key' })).status], [401, 200], name)
  }
})

t.test('a key comes from the text, a variable, a template or the env vault, exactly as it is', async (t) => {
  const env = { KEY: 'a: #b', DECK_KEY: 'x${KEY}', MY_KEY: 'vaulted', BOX: '{"inner":"boxed"}' }
  const cases = {
    '007': '007',
    '1e10': '1e10',
    '12345678901234567890123': '12345678901234567890123',
    '"pre-${KEY}"': 'pre-a: #b',
    '$${KEY}': '${KEY}',
    '${{ env "DECK_KEY" }}': 'x${KEY}',
    '"{vault://env/my-key}"': 'vaulted',
    '"{vault://env/box/inner}"': 'boxed'
  }
  const gateway = await serve(t, HEAD, { env })
  for (const [written, key] of Object.entries(cases)) {
    gateway.write(withKey(written))
    await gateway.app.gateway.reload()
    t.same(
      [(await gateway.get('/', { apikey: key })).status, (await gateway.get('/', { apikey: '7' })).status],
      [200, 401],
      written
    )
  }
})

t.test("decK's pipes convert, and its templates in comments are skipped", async (t) => {
  const env = { DECK_N: '+3', DECK_OFF: 'F', DECK_LIMITS: 'hour: 30\nday: 300' }
  const text = `${HEAD}# \${{ env "DECK_UNSET" }}
plugins:
  - name: rate-limiting
    config:
      minute: \${{ env "DECK_N" | toInt }}
      hide_client_headers: \${{ env "DECK_OFF" | toBool }}
      \${{ env "DECK_LIMITS" | indent 6 }}
`
  t.has((await (await serve(t, text, { env })).get('/')).headers, {
    'x-ratelimit-limit-minute': '3',
    'x-ratelimit-limit-day': '300'
  })
  t.match(
    await faultsOf(t, `${text}      dya: 1\n`, env),
    [/^12:7: plugins\[0\]\.config\.dya: unknown field/],
    'lines are those of the file'
  )
})

t.test('text that cannot be read is refused with its place and cause', async (t) => {
  const cases = [
    ['', /^1:1: is empty/],
    ['- a list', /^1:1: expected a Kong file/],
    [`${HEAD}\tplugins: []`, /^5:1: is not valid YAML: Tabs/],
    [`\`\`\`yaml\n${HEAD}\`\`\``, /^1:1: .*Markdown fence/],
    [HEAD.replace(': ', ':\u00a0'), /^1:1: .*no-break space/],
    [`${GUARDED}plugins: []`, /^6:1: this field is written twice/],
    [`${HEAD}---\nplugins: []`, /^5:1: a second YAML document/],
    [`${HEAD}plugins: *none`, /^5:10: this alias has no anchor/],
    [`${HEAD}<<: 3`, /^5:5: only maps can be merged/],
    [`${HEAD}_comment: !vault abc`, /^5:11: is not valid YAML: Unresolved tag$/],
    [Buffer.from(`\ufeff${HEAD}`, 'utf16le'), /^1:1: is not UTF-8/],
    [
      withKey('${NONE}'),
      /^9:9: consumers\[0\]\.keyauth_credentials\[0\]\.key: the environment variable NONE is not set$/
    ],
    [withKey('${NONE:-known}'), /^9:9: .*cannot have a default/],
    [withKey('"{vault://aws/key}"'), /^9:9: .*no other vault/],
    [withKey('"Bearer {vault://env/key}"'), /^9:9: .*as the whole value/],
    [withKey('"{vault://env/upstream/field}"'), /^9:9: .*UPSTREAM is not a JSON object/],
    [withKey('${{ env "KEY" }}'), /^9:14: decK reads only variables that start with DECK_/],
    [withKey('${{ env "DECK_NONE" }}'), /^9:14: the environment variable DECK_NONE is not set/],
    [withKey('${{ env DECK_KEY'), /^9:14: expected a template/]
  ]
  for (const [text, expected] of cases)
    t.match(await faultsOf(t, text), { 0: expected, length: 1 }, String(expected))
  t.match(await faultsOf(t, HEAD, { UPSTREAM: undefined }), { length: 1 }, 'an unset variable is one fault')
  await t.rejects(
    createGateway('no-such.yml', { logger: false }).ready(),
    /no-such\.yml:1:1: cannot be read: ENOENT/
  )
})

t.test('input past a limit is refused before it is written out', async (t) => {
  const bomb = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [${`*a${n}, `.repeat(9)}]`).join(
    '\n'
  )
  const mergeBomb = Array.from(
    { length: 60 },
    (_, n) => `x-${n + 1}: &a${n + 1} { <<: [*a${n}, *a${n}] }`
  ).join('\n')
  const cases = {
    'an alias bomb': [`x-0: &a0 lol\n${bomb}`, /more than 2000000 values/],
    'a merge bomb': [`x-0: &a0 { a: 1 }\n${mergeBomb}`, /more than 2000000 values/],
    'aliases to a long text': [
      `x-0: &a ${'x'.repeat(1e6)}\nx-1: [${'*a, '.repeat(1000)}]`,
      /more than 2000000 values/
    ],
    'an alias to itself': ['x-0: &a [*a]', /nested more than 64/],
    'deep brackets': [`x-0: ${'['.repeat(4e6)}`, /^5:\d+: is nested more than 64/],
    'deep lists': [`x-0:\n${'- '.repeat(2e6)}a`, /^6:\d+: is nested more than 64/],
    'a dense file': [`x-0: [${'a,'.repeat(4e6)}]`, /more than 2000000 YAML tokens/],
    'a large file': [`# ${'x'.repeat(8 * 2 ** 20)}`, /larger than 8 MiB/]
  }
  for (const [name, [text, expected]] of Object.entries(cases))
    t.match(await faultsOf(t, HEAD + text), [expected], name)
})

t.test('no fault shows a key', async (t) => {
  const transformer = (config) => `${HEAD}plugins:\n  - name: request-transformer\n    config: ${config}\n`
  const credentials = (list) => `${GUARDED}consumers:\n  - username: ada\n    keyauth_credentials: ${list}\n`
  const files = [
    `${HEAD}consumers: sk-SECRET`,
    `${HEAD}consumers: [sk-SECRET]`,
    credentials('sk-SECRET'),
    credentials('[sk-SECRET]'),
    credentials('[{ sk-SECRET }]'),
    credentials('[{ key:sk-SECRET }]'),
    credentials('[{ key: " sk-SECRET" }]'),
    credentials('[{ key: sk-SECRET }, { key: sk-SECRET }]'),
    credentials('[{ key: "a" sk-SECRET }]'),
    credentials('*sk-SECRET'),
    credentials('|sk-SECRET'),
    transformer('{ add: { headers: "authorization:sk-SECRET" } }'),
    transformer('{ add: { headers: ["Bearer sk-SECRET; expected"] } }'),
    transformer('{ add: { "authorization:sk-SECRET" } }'),
    transformer('{ add: "authorization:sk-SECRET" }'),
    transformer('{ add: { querystring: "key:sk-SECRET" } }'),
    transformer('{ append: { headers: ["authorization:sk-SECRET"] } }'),
    HEAD.replace('${UPSTREAM}', 'https://user:sk-SECRET@host.test'),
    HEAD.replace('${UPSTREAM}', 'https://host.test?key=sk-SECRET'),
    `${HEAD}    retries: \${SECRET}`,
    `${HEAD}    retries: \${{ env "DECK_SECRET" }}`,
    `${HEAD}    retries: \${{ env "DECK_SECRET" | toInt }}`,
    `${HEAD}routes: [{ paths: [/], service: "\${SECRET}" }]`,
    `${HEAD}plugins: [{ name: rate_limit, config: { mode: "\${SECRET}", rate: 1, burst: 1 } }]`
  ]
  for (const file of files) {
    const faults = await faultsOf(t, file, { SECRET: 'sk-SECRET', DECK_SECRET: 'sk-SECRET' })
    t.ok(faults.length > 0 && !faults.join().includes('sk-SECRET'), faults[0], { file, faults })
  }
})

t.test('10,000 consumers and 1,000 routes load and are served', async (t) => {
  const lines = (length, line) => Array.from({ length }, (_, n) => line(n)).join('\n')
  const gateway = await serve(
    t,
    `_format_version: "3.0"
x-member: &member { groups: [everyone], tags: ['plan:pro'] }
plugins: [{ name: key-auth }]
consumer_groups: [{ name: everyone, plugins: [{ name: rate-limiting, config: { minute: 5 } }] }]
services:
${lines(1000, (n) => `  - { url: "\${UPSTREAM}/s${n}", routes: [{ paths: [/r${n}] }] }`)}
consumers:
${lines(10_000, (n) => `  - { <<: *member, username: u${n}, keyauth_credentials: [{ key: k${n} }] }`)}
`
  )
  t.equal((await gateway.get('/r999/x', { apikey: 'k9999' })).headers['ratelimit-remaining'], '4')
  t.has(gateway.seen(), { url: '/s999/x', headers: { 'x-consumer-username': 'u9999' } })
})

t.test('an option that the gateway would ignore is refused', async (t) => {
  t.throws(() => createGateway('any.yml', { filters: [] }), /gateway options: filters: unknown field/)
  t.same(await faultsOf(t, stringify(kong())), [])
})
