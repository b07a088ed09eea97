// Files that are well formed, but would guard less than their writer thinks.
import t from 'tap'
import { BIN, launch } from './process.js'
import { consumer, faultsOf, kong, serve, tempFile } from './support.js'

async function warningsOf(t, file) {
  const { logs } = await serve(t, file)
  return logs.filter(({ level }) => level === 40).map(({ msg }) => msg.replace(/^.*?:\d+:\d+: /, ''))
}

t.test('the name of a variable is never taken for a key', async (t) => {
  const withKey = (key) =>
    kong({
      plugins: [{ name: 'key-auth' }],
      consumers: [consumer('ada', { keyauth_credentials: [{ key }] })]
    })
  for (const key of ['$ADA_KEY', '$(ADA_KEY)'])
    t.match(
      await faultsOf(t, withKey(key)),
      { length: 1, 0: /key: would make the name of a variable the key/ },
      key
    )
  for (const key of ['pa$$WORD', '$2b$10$ABC']) t.same(await faultsOf(t, withKey(key)), [], key)
})

t.test('a header that ends in a bare variable gets a warning', async (t) => {
  const headers = ['x-price:$5', 'authorization:Bearer $OPENAI_KEY']
  t.same(
    await warningsOf(t, kong({ plugins: [{ name: 'request-transformer', config: { add: { headers } } }] })),
    ['plugins[0].config.add.headers[1]: is sent as written; write a variable as ${NAME}']
  )
})

t.test('a prefix that was meant as a pattern gets a warning', async (t) => {
  const routes = [{ paths: ['/v1/*', '/users/{id}', '/n/\\d+', '/end$', '~/v2/.*', '/a.b:c', '/$metadata'] }]
  const warnings = await warningsOf(t, kong({ services: [{ url: '${UPSTREAM}', routes }] }))
  t.same(
    warnings.map((warning) => /paths\[(\d)\]: is a plain prefix/.exec(warning)[1]),
    ['0', '1', '2', '3']
  )
})

t.test('keys that no plugin checks get a warning, and explain finds no consumer', async (t) => {
  const consumers = [consumer('ada')]
  t.match(await warningsOf(t, kong({ consumers })), { length: 1, 0: /every route is open/ })
  t.same(await warningsOf(t, kong({ consumers, plugins: [{ name: 'key-auth' }] })), [])

  const { file } = await tempFile(t, kong({ consumers }))
  const explained = launch(t, [BIN, 'explain', file, '--consumer', 'ada'], { UPSTREAM: 'http://127.0.0.1:9' })
  t.match((await explained.ended).stdout, 'consumer: none, because this route has no key-auth')
})

t.test('a Praxis chain that is on no listener gets a warning', async (t) => {
  const file = {
    listeners: [{ name: 'edge', address: '127.0.0.1:0', filter_chains: ['routing'] }],
    clusters: [{ name: 'models', endpoints: ['${ENDPOINT}'] }],
    filter_chains: [
      { name: 'limits', filters: [{ filter: 'rate_limit', mode: 'global', rate: 1, burst: 1 }] },
      { name: 'routing', filters: [{ filter: 'router', routes: [{ path_prefix: '/', cluster: 'models' }] }] }
    ]
  }
  t.same(await warningsOf(t, file), ['filter_chains[0]: is on no listener, so its filters never run'])
})
