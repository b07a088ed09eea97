import { Registry } from 'prom-client'
import t from 'tap'
import { startGateway } from '../../lib/gateway/index.js'
import { send, tokenFilter } from '../support/proxy.js'
import { gatewayFile, HOURLY, scratchFile, TOKEN } from './support.js'

t.test(
  "the gateway's second listener serves the configuration in service, and a reload keeps overrides",
  async (t) => {
    const file = gatewayFile(scratchFile(t), [tokenFilter()])
    const options = { port: 0, adminPort: 0, adminToken: TOKEN, registry: new Registry(), logger: false }
    const { app, adminUrl, urls, stop } = await startGateway(file, options)
    t.teardown(stop)
    const headers = { authorization: `Bearer ${TOKEN}` }
    const api = (path, body, url = adminUrl) =>
      send(url, { path: `/api/${path}`, method: body ? 'POST' : 'GET', headers, body })

    await api('set-override', { rule: 'all', capacity: 5000, expires_in: '1h' })
    gatewayFile(file, [tokenFilter({ ...HOURLY, capacity: 2000 }), tokenFilter({ name: 'new' })])
    await app.gateway.reload()
    t.same(
      (await api('rules')).json().rules.map(({ rule }) => rule),
      ['all', 'new']
    )
    t.hasStrict((await api('read', { rule: 'all' })).json().budgets, [
      { capacity: 5000, configured_capacity: 2000 }
    ])
    t.equal((await send(adminUrl, { path: '/api/rules', method: 'GET' })).status, 401)
    t.equal((await api('rules', undefined, urls[0])).status, 404, 'not on the public port')
  }
)
