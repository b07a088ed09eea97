import type { Redis } from 'ioredis'
import type { SentinelEvent } from './options.js'

/** Turns a client's connection events into discoveries and failovers. */
export function reportSentinelEvents(
  client: Redis,
  discoveryTimeoutMs: number,
  report: (event: SentinelEvent) => void
): void {
  let phase: 'initial' | 'rediscovery' = 'initial'
  let isReady = false
  let outage: NodeJS.Timeout | undefined

  client.on('ready', () => {
    report({ kind: 'discovery', phase, result: 'success' })
    if (outage) report({ kind: 'failover', outcome: 'recovered' })
    clearTimeout(outage)
    outage = undefined
    isReady = true
    phase = 'rediscovery'
  })
  client.on('error', (error) => {
    if (error.message.startsWith('All sentinels are unreachable')) {
      report({ kind: 'discovery', phase, result: 'failure' })
    }
  })
  client.on('reconnecting', () => {
    if (isReady) {
      outage = setTimeout(report, discoveryTimeoutMs, { kind: 'failover', outcome: 'failed' }).unref()
    } else {
      // A sentinel named an address that is dead, or no longer the primary.
      report({ kind: 'discovery', phase, result: 'stale' })
    }
    isReady = false
  })
  client.on('end', () => clearTimeout(outage))
}
