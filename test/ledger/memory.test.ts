import t from 'tap'
import { MemoryLedger } from '../../lib/ledger/memory/memory-ledger.js'
import { manualClock } from '../support/clock.js'
import { conformance, matchesReference } from './conformance.js'

async function openLedger(t) {
  const clock = manualClock()
  const ledger = new MemoryLedger(clock)
  t.teardown(() => ledger.close(0))
  return { ledger, clock }
}

await conformance(t, openLedger)
await matchesReference(t, openLedger, { numRuns: 500 })
