import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { openUsageStream } from '../../lib/ledger/valkey/usage-stream.js'
import { createValkeyLedger } from '../../lib/ledger/valkey/valkey-ledger.js'
import { hold, specOf } from '../ledger/fixture.js'
import { manualClock } from './clock.js'
import { eventually } from './valkey.js'

/** Options for a server or a connection, in a namespace of their own, patient enough for a loaded machine. */
export function valkeyOptions(where, overrides = {}) {
  return {
    connection: where.kind ? where : { kind: 'url', url: where.url },
    namespace: `test:${randomUUID()}`,
    connectTimeoutMs: 20_000,
    operationTimeoutMs: 20_000,
    onConnectionError() {},
    ...overrides
  }
}

/** A ledger that ends with the test. `errors` collects what it would log. */
export function openValkeyLedger(t, where, overrides = {}) {
  const errors = []
  const options = valkeyOptions(where, { onConnectionError: (error) => errors.push(error), ...overrides })
  const ledger = createValkeyLedger(options)
  t.teardown(() => ledger.close(0))
  return { ledger, errors, options, clock: options.clock, namespace: options.namespace }
}

/** The factory that the conformance suite takes. */
export const ledgersOn =
  (where, overrides = () => ({})) =>
  async (t) =>
    openValkeyLedger(t, where, { clock: manualClock(), ...overrides() })

/** An account of the budget `id`, which is the same budget on every ledger in a namespace. */
export const accountOf = (
  ledger,
  algorithm,
  { id = 'budget', key = 'ada', capacity = 100, events, ...spec } = {}
) => ({
  budget: ledger.open(specOf(id, algorithm, { leaseMs: 30_000, ...spec }), events),
  key,
  capacity
})

/** Budget events that count themselves. */
export function countedEvents() {
  const counts = { orphaned: 0, settled: 0, lost: [] }
  return {
    counts,
    orphaned: (count) => (counts.orphaned += count),
    settled: () => counts.settled++,
    settlementLost: (phase, fault) => counts.lost.push(`${phase} ${fault}`)
  }
}

/** Waits out any outage, then gives `[used, held]`. */
export async function usedAndHeld(ledger, account) {
  const { used, held } = await eventually(() => ledger.read(account))
  return [used, held]
}

/** Callers that each reserve 10 and settle at 3, over and over, until stopped. */
export function startLoad(ledger, accounts, { callers = 16, entry } = {}) {
  const load = { served: 0, failed: 0, stop }
  let isStopped = false
  let next = 0
  const running = Array.from({ length: callers }, async () => {
    while (!isStopped) {
      const admission = await ledger.reserve([hold(accounts[next++ % accounts.length], 10)]).catch(() => {})
      await sleep(admission ? 1 : 10)
      if (admission) ledger.settle(admission, [3], entry?.(load.served))
      load[admission ? 'served' : 'failed']++
    }
  })
  async function stop() {
    isStopped = true
    await Promise.all(running)
  }
  load.servesMore = (count = 200) => {
    const target = load.served + count
    return eventually(() => load.served >= target, 60_000)
  }
  return load
}

export async function readRecords(options, stream, fromMs = 0, toMs = Infinity) {
  const reader = openUsageStream(options, stream)
  const records = []
  for await (const record of reader.entries(fromMs, toMs)) records.push(record)
  await reader.close()
  return records
}

/** The ACL rules that the deployment page gives: for any server, and what a cluster needs besides. */
export function documentedAcl() {
  const page = readFileSync(new URL('../../docs/valkey.md', import.meta.url), 'utf8')
  const rulesAt = (pattern) => page.match(pattern)[1].split(' ')
  return {
    rules: rulesAt(/^ACL SETUSER praxis on >PASSWORD (.*)$/m),
    inCluster: rulesAt(/In a cluster add `(.*?)`/)
  }
}
