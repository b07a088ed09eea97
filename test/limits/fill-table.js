// Fills a table to its default cap, and prints how many entries fitted and why the next did not.
// Arguments: `keys`, `reservations` or `groups`, and the URL of a store unless it is to be memory.
import { systemClock } from '../../dist/lib/clock.js'
import { Totals } from '../../dist/lib/gateway/usage-command/totals.js'
import { MemoryLedger } from '../../dist/lib/ledger/memory/memory-ledger.js'
import { createValkeyLedger } from '../../dist/lib/ledger/valkey/valkey-ledger.js'
import { tokenRateLimit } from '../../dist/schemas/filters.js'

const AT_ONCE = 999
const PATIENCE_MS = 120_000
const [table, url] = process.argv.slice(2)

async function fillLedger() {
  const ledger = url
    ? createValkeyLedger({
        connection: { kind: 'url', url },
        namespace: table,
        connectTimeoutMs: PATIENCE_MS,
        operationTimeoutMs: PATIENCE_MS,
        onConnectionError: console.error
      })
    : new MemoryLedger(systemClock)
  const budget = ledger.open({
    id: 'hourly',
    unit: 'tokens',
    algorithm: { kind: 'sliding_window', windowMs: 3_600_000 },
    maxKeys: tokenRateLimit.properties.max_keys.default,
    maxReservations: tokenRateLimit.properties.max_reservations.default,
    leaseMs: 3_600_000
  })
  const open = []
  let asked = 0
  let admitted = 0
  let refusal
  async function ask() {
    // The longest key that is not kept as a hash.
    const key = String(table === 'keys' ? asked++ : 0).padEnd(160, 'k')
    const admission = await ledger.reserve([{ budget, key, capacity: 1e9, amount: 9, enforcement: 'hard' }])
    if (!admission.admitted) return void (refusal = admission.refusal)
    admitted++
    if (table === 'keys') ledger.settle(admission, [5])
    else open.push(admission)
  }
  while (!refusal) await Promise.all(Array.from({ length: AT_ONCE }, ask))
  await ledger.close(0)
  return [admitted, refusal.reason]
}

function fillGroups() {
  const totals = new Totals(['model'])
  const record = { input: '9', cached_input: '0', cache_write: '0', output: '5', reasoning: '0', cost: '14' }
  for (let added = 0; ; added++) {
    try {
      totals.add({ model: `model-${added}`, ...record })
    } catch (error) {
      return [added, error.message]
    }
  }
}

console.log(...(table === 'groups' ? fillGroups() : await fillLedger()))
