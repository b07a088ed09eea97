import { once } from 'node:events'
import http from 'node:http'
import { buffer } from 'node:stream/consumers'
import httpProxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import { Registry } from 'prom-client'
import praxisRateLimit from '../../lib/index.js'
import { openaiChat } from './provider-fixtures.js'

export const CHAT = '/v1/chat/completions'

/** A token filter with one rule named `all`: 1,000 tokens an hour unless the fields say otherwise. */
export function tokenFilter(rule = {}, filter = {}) {
  const budget =
    rule.budgets || rule.algorithm ? {} : { algorithm: 'sliding_window', window: '1h', capacity: 1000 }
  return { filter: 'token_rate_limit', rules: [{ name: 'all', ...budget, ...rule }], ...filter }
}

/** An upstream handler that sends a fixture of `provider-fixtures.ts`. */
export function sends({ chunks, headers }, status = 200) {
  const body = Buffer.concat(chunks)
  return (_request, response) =>
    response.writeHead(status, { ...headers, 'content-length': body.length }).end(body)
}

/** An upstream handler whose chat completion reports this usage. */
export function uses(usage) {
  return sends(openaiChat({ usage }))
}

/** A model server on loopback. It keeps each request; `upstream.handle` may be replaced at any time. */
export async function startUpstream(t, handle = uses({ input: 10, output: 20 })) {
  const upstream = { handle, requests: [], url: '' }
  const server = http.createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined)
    if (!body) return
    const seen = { method: request.method, url: request.url, headers: request.headers, body, response }
    upstream.requests.push(seen)
    upstream.handle(seen, response)
  })
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  upstream.url = `http://127.0.0.1:${server.address().port}`
  return upstream
}

/** An app with its own registry, whose log lines and usage records are kept. Nothing is registered yet. */
export function createApp(t, server = {}) {
  const logs = []
  const records = []
  const registry = new Registry()
  const stream = { write: (line) => logs.push(JSON.parse(line)) }
  const app = Fastify({ logger: { level: 'info', stream }, forceCloseConnections: true, ...server })
  t.teardown(() => app.close())
  return {
    app,
    logs,
    records,
    registry,
    options: { registry, onUsage: (record) => records.push(record) },
    /** The sum of a metric's series that have these labels. */
    async metric(name, labels = {}) {
      const { values } = await registry
        .getSingleMetric(name.startsWith('praxis_') ? name : `praxis_trl_${name}`)
        .get()
      return values
        .filter((series) => Object.entries(labels).every(([label, value]) => series.labels[label] === value))
        .reduce((sum, series) => sum + series.value, 0)
    },
    /** The records, once there are that many. */
    async settled(count = 1) {
      await until(() => records.length >= count)
      return records
    }
  }
}

/** The plugin in front of a real proxy and upstream. Other fields are the plugin's options. */
export async function startProxy(t, { handle, server, proxy, before, after, ...options }) {
  const upstream = await startUpstream(t, handle)
  const parts = createApp(t, server)
  const { app } = parts
  await before?.(app)
  await app.register(praxisRateLimit, { ...parts.options, ...options })
  await after?.(app)
  await app.register(httpProxy, { upstream: upstream.url, ...proxy })
  const url = await app.listen({ port: 0, host: '127.0.0.1', backlog: 4096 })
  return {
    ...parts,
    upstream,
    url,
    post: (body = { model: 'gpt-test' }, { path = CHAT, ...rest } = {}) => send(url, { path, body, ...rest })
  }
}

/** Starts a request exactly as given: nothing is decoded, and the path is not tidied. */
export function open(url, { path = CHAT, method = 'POST', headers = {}, body, ...rest } = {}) {
  const payload =
    body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body)
  const type = payload === undefined ? {} : { 'content-type': 'application/json' }
  const request = http.request(url, { method, path, agent: false, headers: { ...type, ...headers }, ...rest })
  return request.on('error', () => {}).end(payload)
}

export async function send(url, options) {
  const [response] = await once(open(url, options), 'response')
  const chunks = []
  response.on('data', (chunk) => chunks.push(chunk)).on('error', () => {})
  await new Promise((resolve) => response.on('close', resolve))
  const bytes = Buffer.concat(chunks)
  return {
    status: response.statusCode,
    headers: response.headers,
    complete: response.complete,
    bytes,
    text: bytes.toString(),
    json: () => JSON.parse(bytes.toString()),
    remaining: Number(response.headers['x-ratelimit-remaining-tokens'])
  }
}

/** Polls until `check` gives something truthy, and returns that. */
export async function until(check, timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline;) {
    const result = await check()
    if (result) return result
    await new Promise((resolve) => setTimeout(resolve, 5))
  }
  throw new Error(`Still not true after ${timeoutMs} ms: ${check}`)
}
