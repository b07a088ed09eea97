import { writeFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Registry } from 'prom-client'
import { stringify } from 'yaml'
import { createGateway, GatewayFileError, startGateway } from '../../lib/gateway/index.js'
import { manualClock } from '../support/clock.js'
import { CHAT, send, startUpstream } from '../support/proxy.js'

/** `contents` is text or bytes, or data to write as YAML. `write` replaces it. */
export async function tempFile(t, contents) {
  const folder = await mkdtemp(join(tmpdir(), 'praxis-gateway-'))
  t.teardown(() => rm(folder, { recursive: true, force: true }))
  const file = join(folder, 'gateway.yml')
  const write = (next) =>
    writeFileSync(file, typeof next === 'string' || Buffer.isBuffer(next) ? next : stringify(next))
  write(contents)
  return { file, write }
}

/** A Kong file. Without `services` it has one, `models`, whose route `all` takes every path. */
export function kong(fields = {}) {
  const services = [{ name: 'models', url: '${UPSTREAM}', routes: [{ name: 'all', paths: ['/'] }] }]
  return { _format_version: '3.0', services, ...fields }
}

/** A consumer whose key is `NAME-key`. */
export function consumer(username, fields = {}) {
  return { username, keyauth_credentials: [{ key: `${username}-key` }], ...fields }
}

/** The `token_rate_limit` plugin with one rule named `all`: 1,000 tokens an hour unless the fields say otherwise. */
export function tokenPlugin(rule = {}, config = {}) {
  const rules = [{ name: 'all', algorithm: 'sliding_window', window: '1h', capacity: 1000, ...rule }]
  return { name: 'token_rate_limit', config: { rules, ...config } }
}

/** A gateway on loopback in front of a mock model, which the file reaches as `${UPSTREAM}` or `${ENDPOINT}`. */
export async function serve(t, contents, { handle, env, ...options } = {}) {
  const upstream = await startUpstream(t, handle)
  const { file, write } = await tempFile(t, contents)
  const logs = []
  const records = []
  const clock = manualClock()
  const running = await startGateway(file, {
    env: { UPSTREAM: upstream.url, ENDPOINT: new URL(upstream.url).host, ...env },
    logger: { stream: { write: (line) => logs.push(JSON.parse(line)) } },
    registry: new Registry(),
    onUsage: (record) => records.push(record),
    clock,
    port: 0,
    adminPort: 0,
    drainTimeoutMs: 0,
    ...options
  })
  t.teardown(() => running.stop())
  const [url] = running.urls
  return {
    ...running,
    url,
    upstream,
    file,
    write,
    logs,
    records,
    clock,
    /** What the upstream got last. */
    seen: () => upstream.requests.at(-1),
    get: (path, headers, rest) => send(url, { method: 'GET', path, headers, ...rest }),
    chat: (headers, body = { model: 'gpt-test', max_tokens: 50 }, path = CHAT) =>
      send(url, { path, headers, body })
  }
}

/** The lines of the error that loading gives, without the file's name. Empty when it loads. */
export async function faultsOf(t, contents, env = {}) {
  const { file } = await tempFile(t, contents)
  const app = createGateway(file, {
    env: { UPSTREAM: 'http://127.0.0.1:9', ENDPOINT: '127.0.0.1:9', ...env },
    logger: false,
    registry: new Registry()
  })
  try {
    await app
    await app.close()
    return []
  } catch (error) {
    if (!(error instanceof GatewayFileError)) throw error
    return error.message.replaceAll(`${file}:`, '').split('\n')
  }
}

/** The statuses of `count` calls, made one after another. */
export async function statuses(count, call) {
  const found = []
  while (found.length < count) found.push((await call()).status)
  return found
}
