import t from 'tap'
import { openUsageStream } from '../../lib/ledger/valkey/usage-stream.js'
import { DAY, hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { spawnValkey, startValkey } from '../support/valkey.js'
import {
  accountOf,
  openValkeyLedger,
  readRecords,
  usedAndHeld,
  valkeyOptions
} from '../support/valkey-ledger.js'

const server = await startValkey(t)
const admin = server.connect()
const entry = (fields, maxLength = 10_000) => ({ stream: 'usage', maxLength, fields })

function setUp(t) {
  const opened = openValkeyLedger(t, server)
  const reader = openUsageStream(opened.options, 'usage')
  t.teardown(() => reader.close())
  return {
    ...opened,
    reader,
    account: accountOf(opened.ledger, slidingWindow(HOUR)),
    key: `${opened.namespace}:{0}:r:usage`
  }
}

t.test('every settlement has its record, held or not, and a second settlement has none', async (t) => {
  const { ledger, options, account, key } = setUp(t)
  const reservations = {
    held: await ledger.reserve([hold(account, 10)]),
    waived: await ledger.reserve([hold(account, 1000, 'shadow')]),
    unheld: ledger.unheld([hold(account, 10)]),
    'no holds': await ledger.reserve([])
  }
  for (const [kind, reservation] of Object.entries(reservations)) {
    ledger.settle(reservation, [4], entry({ kind }))
    ledger.settle(reservation, [4], entry({ kind }))
  }
  t.same(await usedAndHeld(ledger, account), [8, 0])
  t.same(
    await readRecords(options, 'usage'),
    Object.keys(reservations).map((kind) => ({ kind }))
  )
  t.ok((await admin.pttl(key)) > 366 * DAY)
})

t.test('fields stay text, whatever is in them', async (t) => {
  const { ledger, options, account } = setUp(t)
  const fields = { model: '"]\r\n*1\0 é🙂', '*': '', amount: '9007199254740993' }
  ledger.settle(ledger.unheld([]), [], entry({ ...fields, half: '\ud800' }))
  await ledger.read(account)
  t.strictSame(await readRecords(options, 'usage'), [{ ...fields, half: '\ufffd' }])
})

t.test('a range includes its start and not its end, over many pages', async (t) => {
  const { options, key } = setUp(t)
  await Promise.all(
    Array.from({ length: 2500 }, (_, i) => admin.xadd(key, `${1000 + Math.floor(i / 3)}-*`, 'i', i))
  )
  const numbers = (await readRecords(options, 'usage', 1001, 1801)).map(({ i }) => Number(i))
  t.equal(numbers.join(), Array.from({ length: 2400 }, (_, i) => i + 3).join())
  t.same(await readRecords(options, 'usage', 1001, 1001), [])
})

t.test('the reader says up to when trimming may have removed records', async (t) => {
  const { ledger, options, reader, account, key } = setUp(t)
  t.equal(await reader.trimmedUpToMs(), undefined, 'no stream yet')
  for (const time of [1000, 2000]) await admin.xadd(key, `${time}-0`, 'time', time)
  t.equal(await reader.trimmedUpToMs(), undefined, 'nothing trimmed')
  ledger.settle(ledger.unheld([]), [], entry({ time: 'now' }, 2))
  await ledger.read(account)
  t.same(await readRecords(options, 'usage'), [{ time: '2000' }, { time: 'now' }])
  t.equal(await reader.trimmedUpToMs(), 2000)
})

t.test('a stream that cannot be written is logged once, and usage is still charged', async (t) => {
  const { ledger, errors, account, key } = setUp(t)
  await admin.set(key, 'not a stream')
  for (const amount of [1, 2])
    ledger.settle(await ledger.reserve([hold(account, 10)]), [amount], entry({ a: '1' }))
  t.same(await usedAndHeld(ledger, account), [3, 0])
  t.match(errors, [{ fault: 'configuration_mismatch', message: /"usage" is not a stream/ }])
  t.equal(errors.length, 1)
})

t.test('reading from a store that is down fails with the reason', async (t) => {
  const reader = openUsageStream(valkeyOptions(await spawnValkey(t, { stopped: true })), 'usage')
  await t.rejects(reader.trimmedUpToMs(), { fault: 'unavailable', message: /ECONNREFUSED/ })
  await reader.close()
})
