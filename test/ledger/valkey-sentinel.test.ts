import t from 'tap'
import { ledgersOn } from '../support/valkey-ledger.js'
import { startSentinels } from '../support/valkey-topologies.js'
import { conformance } from './conformance.js'

const { connection } = await startSentinels(t)

await conformance(t, ledgersOn(connection))
