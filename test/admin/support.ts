import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import praxisAdmin from '../../lib/admin/index.js'
import { startProxy, tokenFilter, until, uses } from '../support/proxy.js'
import { eventually } from '../support/valkey.js'

export const TOKEN = 'night+shift/42/owl='
export const HOURLY = { algorithm: 'sliding_window', window: '1h' }

/** Callers say who they are in headers. */
export const IDENTITY = {
  subject: ({ headers }) => headers['x-user'],
  attributes: ({ headers }) => ({ team: headers['x-team'], plan: headers['x-plan']?.split(',') })
}

/** A budget for each subject, of which a call holds 50. */
export function perSubject(rule, filter) {
  return tokenFilter({ reserved_tokens: 50, ...rule }, { key: 'authenticated_subject', ...filter })
}

export function valkeyBackend({ url }, namespace = randomUUID()) {
  return { kind: 'valkey', url, namespace, connect_timeout: '10s', operation_timeout: '10s' }
}

/** A proxy with the admin plugin under /admin. Each call uses 10 input and 20 output tokens. */
export async function startAdmin(t, filters, { admin = { token: TOKEN }, ...options } = {}) {
  const gateway = await startProxy(t, {
    ...IDENTITY,
    filters: [filters].flat(),
    after: (app) => app.register(praxisAdmin, { prefix: '/admin', ...admin }),
    ...options
  })
  const { app, upstream } = gateway
  const call = (who = {}, model = 'gpt-test') => {
    const headers = Object.fromEntries(Object.entries(who).map(([name, value]) => [`x-${name}`, value]))
    return gateway.post({ model }, { headers })
  }
  // The store may still be connecting.
  for (const { filter, rule, backend } of app.praxis.rules()) {
    if (backend === 'valkey') await eventually(() => app.praxis.read({ filter, rule }))
  }
  return {
    ...gateway,
    praxis: app.praxis,
    call,
    status: async (who) => (await call(who)).status,
    /** Makes a call wait at the upstream. Resolves to a function that lets it end with this usage. */
    async holdCall(who) {
      const { handle } = upstream
      let waiting
      upstream.handle = (...exchange) => (waiting = exchange)
      const answer = call(who)
      await until(() => waiting)
      upstream.handle = handle
      return (usage) => {
        uses(usage)(...waiting)
        return answer
      }
    },
    api: (path, body, headers = { authorization: `Bearer ${TOKEN}` }) =>
      app.inject({ method: body === undefined ? 'GET' : 'POST', url: `/admin/api/${path}`, body, headers })
  }
}

/** One figure of each budget in a report, by the budget's name. */
export const each = ({ budgets }, figure) =>
  Object.fromEntries(budgets.map((budget) => [budget.name, budget[figure]]))

export function scratchFile(t) {
  const folder = mkdtempSync(join(tmpdir(), 'praxis-admin-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  return join(folder, 'gateway.yaml')
}

/** Writes a gateway file whose routes, /r0 and so on, each have one of these token filters. */
export function gatewayFile(file, filters) {
  const routes = filters.map((block, index) => ({
    name: `r${index}`,
    paths: [`/r${index}`],
    plugins: [{ name: block.filter, config: { ...block, filter: undefined } }]
  }))
  const services = [{ name: 'models', url: 'http://127.0.0.1', routes }]
  writeFileSync(file, JSON.stringify({ _format_version: '3.0', services }))
  return file
}

/** Runs `praxis-gateway usage`, as built. */
export function usageCommand(args, env = {}) {
  const program = fileURLToPath(new URL('../../dist/lib/gateway/bin.js', import.meta.url))
  return new Promise((resolve) => {
    const options = { env: { ...process.env, NODE_OPTIONS: '', ...env } }
    execFile(process.execPath, [program, 'usage', ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr, json: () => JSON.parse(stdout) })
    )
  })
}
