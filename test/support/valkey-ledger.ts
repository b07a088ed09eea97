import { randomUUID } from 'node:crypto'
import { createValkeyLedger } from '../../lib/ledger/valkey/valkey-ledger.js'
import { manualClock } from './clock.js'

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
