// The gateway of a generated Kong file, for proxy-rig.js, and a bare proxy with its logger on.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { devNull, tmpdir } from 'node:os'
import { join } from 'node:path'
import { RATE_LIMIT, tokenLimit } from './filters.js'

export const keyOf = (n) => `sk-bench-0123456789abcdefghijklmnopqrstuvwxyz-${n}`

/** With key-auth, both filters and the provider's key. Requests meet the last of its routes. */
function kongFile({ upstream, consumers, routes }) {
  const times = (length, line) => Array.from({ length }, (_, n) => line(n)).join('\n')
  const headers = {
    remove: { headers: ['authorization'] },
    add: { headers: ['authorization:Bearer sk-provider'] }
  }
  return `_format_version: "3.0"
services:
  - name: models
    url: ${upstream}
    routes:
${times(routes - 1, (n) => `      - name: route-${n}\n        paths: [/team-${n}/v1]`)}
      - { name: llm, paths: [/v1], strip_path: false }
plugins:
  - name: key-auth
  - { name: rate_limit, config: ${JSON.stringify(RATE_LIMIT)} }
  - { name: token_rate_limit, config: ${JSON.stringify(tokenLimit())} }
  - { name: request-transformer, config: ${JSON.stringify(headers)} }
consumers:
${times(consumers, (n) => `  - username: user-${n}\n    keyauth_credentials:\n      - key: ${keyOf(n)}`)}
`
}

export async function fromFile({ upstream, consumers = 1000, routes = 1, logs = false }) {
  const { createGateway } = await import('../../dist/lib/gateway/index.js')
  const { Registry } = await import('prom-client')
  const registry = new Registry()
  const folder = mkdtempSync(join(tmpdir(), 'praxis-bench-'))
  const file = join(folder, 'kong.yml')
  writeFileSync(file, kongFile({ upstream, consumers, routes }))
  const app = await createGateway(file, { registry, logger: logs && { file: devNull } })
  rmSync(folder, { recursive: true })

  async function counted() {
    const { values } = await registry.getSingleMetric('praxis_trl_tokens_reconciled_total').get()
    return values[0].value
  }
  return { app, counted }
}

/** Two lines a call, as the gateway writes. */
export async function bareWithLogs({ upstream }) {
  const { default: Fastify } = await import('fastify')
  const app = Fastify({ logger: { file: devNull } })
  app.register(import('@fastify/http-proxy'), { upstream, disableRequestLogging: true })
  return { app }
}
