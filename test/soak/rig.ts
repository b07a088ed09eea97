import { readRecords, valkeyOptions } from '../support/valkey-ledger.js'
import { spawnValkey } from '../support/valkey.js'
import { OPERATION_TIMEOUT_MS } from './disruptions.js'
import { gatewayFile } from './gateway-file.js'
import { startGatewayProcess } from './gateway-process.js'
import { startBookkeeper } from './upstream.js'

const NAMESPACE = 'soak'

/** The upstream, the store, four gateways for the whole run, and one more that is there to be killed. */
export async function startRig(t) {
  const calls = new Map()
  const upstream = await startBookkeeper(t, calls)
  // The log is written before each reply, so killing the process loses nothing even without fsync.
  const store = await spawnValkey(t, { config: ['appendonly yes', 'appendfsync no'] })

  async function start(name, { onFailure, script, reloads = true }) {
    const backend = onFailure && {
      kind: 'valkey',
      url: store.url,
      namespace: NAMESPACE,
      on_failure: onFailure,
      operation_timeout: `${OPERATION_TIMEOUT_MS}ms`
    }
    const file = gatewayFile({ upstream, backend })
    return { name, backend, reloads, ...(await startGatewayProcess(t, file, { script })) }
  }
  const [doomed, ...gateways] = await Promise.all([
    start('doomed', { onFailure: 'closed' }),
    start('memory', { script: 'embedded-gateway.js' }),
    start('memory, plugin', { script: 'plugin-app.js', reloads: false }),
    start('valkey, fails closed', { onFailure: 'closed' }),
    start('valkey, fails open', { onFailure: 'open' })
  ])

  return {
    startedAt: Date.now(),
    calls,
    upstream,
    store,
    storeAdmin: store.connect(),
    gateways,
    doomed,
    async records() {
      const stored = await readRecords(valkeyOptions(store, { namespace: NAMESPACE }), 'usage')
      return stored.concat(...gateways.map(({ records }) => records))
    }
  }
}
