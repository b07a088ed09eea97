import { randomUUID } from 'node:crypto'
import t from 'tap'
import { ledgersOn } from '../support/valkey-ledger.js'
import { startCluster } from '../support/valkey-topologies.js'
import { conformance } from './conformance.js'

const { connection } = await startCluster(t)

await t.test('spread over partitions', (t) =>
  conformance(t, ledgersOn(connection), (topic) => topic !== 'caps')
)

await t.test('in a namespace with a hash tag, which makes the caps exact', (t) =>
  conformance(
    t,
    ledgersOn(connection, () => ({ namespace: `{${randomUUID()}}` })),
    (topic) => topic === 'caps'
  )
)
