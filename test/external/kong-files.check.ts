// Loads Kong files from public projects. They are not ours to ship, so KONG_FILES_DIR says where they are.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { parseDocument } from 'yaml'
import { faultsOf, serve, statuses } from '../gateway/support.js'
import { startUpstream } from '../support/proxy.js'

const folder = process.env.KONG_FILES_DIR
if (!folder) throw new Error('Set KONG_FILES_DIR to the folder that holds the Kong files')

const read = (name) => readFileSync(join(folder, `${name}.yml`), 'utf8')

/** Points each service at a mock of its own, which answers with the service's name and the path that it got. */
async function serveLocally(t, name) {
  const document = parseDocument(read(name))
  for (const service of document.get('services').items) {
    const mock = new URL(
      (await startUpstream(t, ({ url }, response) => response.end(`${service.get('name')} ${url}`))).url
    )
    if (service.has('url')) service.set('url', service.get('url').replace(/^\w+:\/\/[^/]+/, mock.origin))
    else
      Object.entries({ host: mock.hostname, port: Number(mock.port) }).forEach((pair) => service.set(...pair))
  }
  const gateway = await serve(t, document.toString())
  async function reach(...request) {
    const { status, text } = await gateway.get(...request)
    return status === 200 ? text : status
  }
  return { ...gateway, reach }
}

/** Each fault as the text that stands at its line and column. */
async function refusedParts(t, name) {
  const lines = read(name).split('\n')
  return (await faultsOf(t, read(name))).map((fault) => {
    const [line, column] = fault.split(':', 2).map(Number)
    return lines[line - 1].slice(column - 1).trim()
  })
}

const CHECKS = {
  async 'nestjs-microservices'(t) {
    const { reach, get } = await serveLocally(t, t.name)
    t.same(
      [await reach('/auth/login'), await reach('/posts'), await reach('/auth', {}, { method: 'OPTIONS' })],
      ['auth-service /login', 'post-service /s', 404]
    )
    t.has((await get('/post')).headers, {
      'x-ratelimit-limit-minute': '200',
      'x-ratelimit-limit-hour': '2000',
      'x-ratelimit-remaining-day': '19998'
    })
    t.same((await statuses(100, () => get('/auth'))).slice(-2), [200, 429])
  },
  async 'think-tank'(t) {
    const { reach, get } = await serveLocally(t, t.name)
    t.same(
      [await reach('/api/ideas?a=1'), await reach('/apiary'), await reach('/about')],
      ['backend-api /ideas?a=1', 'backend-api /ary', 'frontend /about']
    )
    const origin = { origin: 'https://app.test' }
    t.has(
      (await get('/api', { ...origin, 'access-control-request-method': 'PUT' }, { method: 'OPTIONS' }))
        .headers,
      {
        'access-control-allow-origin': 'https://app.test',
        'access-control-allow-credentials': 'true',
        'access-control-allow-headers': 'Content-Type,Authorization',
        'access-control-max-age': '3600'
      }
    )
    t.notMatch(Object.keys((await get('/about', origin)).headers).join(), /access-control|ratelimit/)
  },
  async 'fastapi-todo'(t) {
    const { reach } = await serveLocally(t, t.name)
    t.equal(await reach('/todo/1', { host: 'todo_api:8000' }), 'todo-api-service /1')
    t.equal(await reach('/todo/', { host: 'localhost' }), 'todo-api-service /')
    t.same(
      [await reach('/todo', { host: 'localhost' }), await reach('/todo/1', { host: 'other.test' })],
      [404, 404]
    )
  },
  async 'wings-of-capital'(t) {
    const { reach, get } = await serveLocally(t, t.name)
    t.equal(await reach('/api/v1/auth/login'), 'auth-service /api/v1/auth/login')
    t.equal(await reach('/api/v1/ledger/health'), 'ledger-service /')
    t.equal(await reach('/api/v1/crypto/rates'), 'crypto-service /api/v1/crypto/rates')
    t.match((await get('/health', { origin: 'https://other.test' })).headers, {
      'x-request-id': /^[\da-f-]{36}$/,
      'access-control-allow-origin': 'http://localhost:8080',
      'x-ratelimit-remaining-minute': '116'
    })
  },
  async 'digit-core'(t) {
    t.same(
      (await refusedParts(t, t.name)).map((part) => part.split(':')[0]),
      Array(5).fill('uri')
    )
  },
  async 'deck-consumer-groups'(t) {
    t.same(await refusedParts(t, t.name), Array(3).fill('name: rate-limiting-advanced'))
  }
}

t.same(
  readdirSync(folder)
    .filter((file) => file.endsWith('.yml'))
    .sort(),
  Object.keys(CHECKS)
    .map((name) => `${name}.yml`)
    .sort(),
  'every file has a check'
)
for (const [name, check] of Object.entries(CHECKS)) t.test(name, check)
