import { unwatchFile, watchFile } from 'node:fs'
import ipaddr from 'ipaddr.js'
import { collectDefaultMetrics } from 'prom-client'
import { toMilliseconds } from '../../config/duration.js'
import { GatewayFileError, formatFault } from '../file/faults.js'
import { DEFAULT_DRAIN_TIMEOUT_MS, type GatewayInstance } from '../gateway.js'
import { DEFAULT_ADMIN_PORT, DEFAULT_HOST, DEFAULT_PORT, startGateway } from '../start.js'
import { readArguments, UsageError, type Command } from './command.js'

const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'silent']

/** Polling follows a file that is replaced, as editors and Kubernetes do it. */
const POLL_MS = 200

/** Half a file may be valid and lack its limits, so it has to stop changing first. */
const QUIET_MS = 500

export const startCommand: Command = {
  help: `Usage: praxis-gateway start FILE [options]

Serves a Kong or Praxis file. SIGHUP reloads it; SIGTERM drains and stops.

  --host HOST            The address to listen on (${DEFAULT_HOST}, or a Praxis file's)
  --port PORT            The port to listen on (${DEFAULT_PORT}, or a Praxis file's)
  --admin-host HOST      The address for metrics, health and the admin API (${DEFAULT_HOST})
  --admin-port PORT      Their port (${DEFAULT_ADMIN_PORT})
  --watch                Reload when the file changes
  --drain-timeout TIME   How long open calls may take once it is stopping (${DEFAULT_DRAIN_TIMEOUT_MS / 1000}s)
  --trust-proxy LIST     Addresses or ranges whose X-Forwarded-* headers are believed
  --log-level LEVEL      One of ${LOG_LEVELS.join(', ')} (info)

The admin API and page are on when PRAXIS_ADMIN_TOKEN is set.`,

  async run(args) {
    const { file, values } = readArguments(args, {
      host: { type: 'string' },
      port: { type: 'string' },
      'admin-host': { type: 'string' },
      'admin-port': { type: 'string' },
      watch: { type: 'boolean' },
      'drain-timeout': { type: 'string' },
      'trust-proxy': { type: 'string' },
      'log-level': { type: 'string', default: 'info' }
    })
    if (!LOG_LEVELS.includes(values['log-level']))
      throw new UsageError(`--log-level takes one of: ${LOG_LEVELS.join(', ')}`)
    const starting = startGateway(file, {
      host: values.host,
      port: readPort(values.port, '--port'),
      adminHost: values['admin-host'],
      adminPort: readPort(values['admin-port'], '--admin-port'),
      adminToken: process.env.PRAXIS_ADMIN_TOKEN || undefined,
      drainTimeoutMs: readDrainTimeout(values['drain-timeout']),
      trustProxy: readProxies(values['trust-proxy']),
      logger: { level: values['log-level'] }
    })
    // From the first moment: without a handler, each of these signals ends the process.
    const reload = (): void =>
      void starting.then(
        ({ app }) => reloadAndLog(app),
        () => {}
      )
    process.on('SIGHUP', reload)
    const stopSignal = new Promise((resolve) => process.on('SIGTERM', resolve).once('SIGINT', resolve))
    const unwatch = values.watch ? watch(file, reload) : undefined

    const gateway = await starting
    collectDefaultMetrics()
    await stopSignal
    unwatch?.()
    process.off('SIGHUP', reload).on('SIGHUP', () => {})
    gateway.app.log.info('draining')
    await gateway.stop()
    return 0
  }
}

async function reloadAndLog({ gateway, log }: GatewayInstance): Promise<void> {
  try {
    await gateway.reload()
    log.info('configuration reloaded')
  } catch (error) {
    const cause =
      error instanceof GatewayFileError ? { faults: error.faults.map(formatFault) } : { err: error }
    log.error(cause, 'reload refused; the running configuration stays')
  }
}

function watch(file: string, onChange: () => void): () => void {
  let timer: NodeJS.Timeout | undefined
  watchFile(file, { interval: POLL_MS, persistent: false }, () => {
    clearTimeout(timer)
    timer = setTimeout(onChange, QUIET_MS)
  })
  return () => {
    clearTimeout(timer)
    unwatchFile(file)
  }
}

function readPort(written: string | undefined, option: string): number | undefined {
  if (written === undefined) return undefined
  if (!/^\d+$/.test(written) || Number(written) > 65535)
    throw new UsageError(`${option} takes a number from 0 to 65535`)
  return Number(written)
}

function readProxies(written: string | undefined): string[] | undefined {
  const proxies = written?.split(',').map((proxy) => proxy.trim())
  if (proxies?.some((proxy) => !ipaddr.isValid(proxy) && !ipaddr.isValidCIDR(proxy)))
    throw new UsageError('--trust-proxy takes addresses or ranges, such as 10.0.0.0/8,::1')
  return proxies
}

function readDrainTimeout(written: string | undefined): number | undefined {
  if (written === undefined) return undefined
  if (!/^\d+(ms|s|m|h)?$/.test(written))
    throw new UsageError('--drain-timeout takes a time such as 25s or 2m')
  return toMilliseconds(written.replace(/\d$/, '$&s'))
}
