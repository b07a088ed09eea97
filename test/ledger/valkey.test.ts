import t from 'tap'
import { startValkey } from '../support/valkey.js'
import { ledgersOn } from '../support/valkey-ledger.js'
import { conformance, matchesReference } from './conformance.js'

const server = await startValkey(t)

await conformance(t, ledgersOn(server))
await matchesReference(t, ledgersOn(server))
