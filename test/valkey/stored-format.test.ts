import { createHash } from 'node:crypto'
import t from 'tap'
import {
  ALGORITHMS,
  calendar,
  DAY,
  hold,
  HOUR,
  MINUTE,
  slidingWindow,
  tokenBucket
} from '../ledger/fixture.js'
import { manualClock } from '../support/clock.js'
import { eventually, startValkey } from '../support/valkey.js'
import { accountOf, countedEvents, openValkeyLedger, usedAndHeld } from '../support/valkey-ledger.js'

const server = await startValkey(t)
const admin = server.connect()
const keysOf = (namespace, kind = '*') => admin.keys(`${namespace}:{0}:${kind}:*`)

// Written from docs/stored-format.md. If a change breaks these, it breaks every running fleet.
const digest = (...parts) =>
  createHash('sha256').update(JSON.stringify(parts)).digest('base64url').slice(0, 22)
const doubles = (numbers) => Buffer.from(Float64Array.from(numbers).buffer)
function accountValue({ times, usage, leases = [], history = [] }) {
  const lengths = Buffer.from(Uint32Array.of(leases.length, history.length * 8).buffer)
  return Buffer.concat([
    Buffer.of(1),
    doubles([...times, ...usage]),
    lengths,
    doubles([...leases.flat(), ...history])
  ])
}

const NOW = manualClock().wallNow()
const LEASE = [77, 1, 2, 2, 10, NOW - 1000, NOW + 29_000]
const FORMAT_1 = [
  [slidingWindow(), { usage: [30, NOW, 20, 0], history: [NOW - 5000, 10] }, { used: 30, resetMs: 61_000 }],
  [tokenBucket(10), { usage: [50, NOW - 1000, 10, NOW - 1000] }, { used: 30, resetMs: 4000 }],
  [calendar(), { usage: [30, NOW - 1000, NOW - 12 * HOUR, 0] }, { used: 30, resetMs: 12 * HOUR }],
  [{ kind: 'concurrency' }, { usage: [0, 0, 0, 0] }, { used: 0, resetMs: 0 }]
]

for (const [algorithm, stored, expected] of FORMAT_1) {
  t.test(`an account in format 1 is read as documented (${algorithm.kind})`, async (t) => {
    const { ledger, namespace } = openValkeyLedger(t, server, { clock: manualClock() })
    const name = `${namespace}:{0}:a:${digest(namespace, 'budget', algorithm.kind, 'tokens')}:${digest(namespace, 'ada')}`
    const times = [NOW + DAY, NOW + MINUTE, 500, NOW + HOUR, 0]
    await admin.set(name, accountValue({ times, leases: [LEASE], ...stored }), 'PX', DAY)
    t.has(await ledger.read(accountOf(ledger, algorithm)), {
      ...expected,
      held: 10,
      override: { capacity: 500, expiresInMs: HOUR }
    })
  })
}

t.test('a budget record in format 1 is read as documented', async (t) => {
  const { ledger, namespace } = openValkeyLedger(t, server, { clock: manualClock() })
  const lengths = Buffer.from(Uint32Array.of(1, 5).buffer)
  const value = Buffer.concat([
    Buffer.of(1),
    doubles([NOW + DAY]),
    lengths,
    doubles(LEASE),
    Buffer.from('60000')
  ])
  const budget = digest(namespace, 'budget', 'sliding_window', 'tokens')
  await admin.set(`${namespace}:{0}:b:${budget}`, value, 'PX', DAY)
  await admin.zadd(
    `${namespace}:{0}:k:${budget}`,
    NOW + 1,
    digest(namespace, 'bob'),
    NOW,
    digest(namespace, 'eve')
  )
  const account = accountOf(ledger, slidingWindow())
  await ledger.read(account)
  t.has(account.budget, { openReservations: 2, activeKeys: 1 })
})

t.test('every key expires, and none holds an identity', async (t) => {
  const { ledger, namespace } = openValkeyLedger(t, server)
  for (const algorithm of ALGORITHMS) {
    const account = (key) => accountOf(ledger, algorithm, { key: `secret-${key}` })
    await ledger.reserve([hold(account('open'), 50)])
    await ledger.charge([hold(account('charged'), 50)])
    await ledger.setUsage(account('set'), 50)
    await ledger.setOverride(account('overridden'), { capacity: 5, ttlMs: HOUR })
    ledger.watch(account('watched'), () => {})
    ledger.settle(ledger.unheld([hold(account('unheld'), 1)]), [50], {
      stream: 's',
      maxLength: 9,
      fields: { a: '1' }
    })
    await ledger.read(account('unheld'))
  }
  const keys = await keysOf(namespace)
  t.equal(new Set(keys.map((key) => key.split(':')[3])).size, 5, 'all five kinds of key are there')
  t.same(
    (await Promise.all(keys.map((key) => admin.pttl(key)))).filter((ttl) => ttl === -1),
    []
  )
  const values = await Promise.all(
    keys.map((key) => (key.includes(':k:') ? admin.zrange(key, 0, -1) : admin.mget(key)))
  )
  t.notMatch([...keys, ...values].join(), /secret/)
})

t.test('a denial, a read and a whole refund leave no account behind', async (t) => {
  const { ledger, namespace } = openValkeyLedger(t, server)
  const account = accountOf(ledger, slidingWindow())
  await ledger.reserve([hold({ ...account, key: 'denied' }, 101)])
  ledger.settle(await ledger.reserve([hold({ ...account, key: 'refunded' }, 10)]), [0])
  await ledger.read(account)
  t.same(await keysOf(namespace, 'a'), [])
})

t.test('the index of keys sheds those that are idle', async (t) => {
  const { ledger, namespace, clock } = openValkeyLedger(t, server, { clock: manualClock() })
  const account = accountOf(ledger, slidingWindow())
  for (let round = 0; round < 5; round++) {
    await Promise.all(
      Array.from({ length: 300 }, (_, i) => ledger.charge([hold({ ...account, key: `${round} ${i}` }, 1)]))
    )
    clock.advance(HOUR)
  }
  t.equal(await admin.zcard((await keysOf(namespace, 'k'))[0]), 300)
})

t.test('a settlement after its keys have expired is charged in full, in keys that expire', async (t) => {
  const { ledger, namespace } = openValkeyLedger(t, server)
  const account = accountOf(ledger, slidingWindow(HOUR))
  const open = await ledger.reserve([hold(account, 50)])
  await admin.del(await keysOf(namespace, '[abk]'))
  ledger.settle(open, [20])
  t.same(await usedAndHeld(ledger, account), [20, 0])
  const ttls = await Promise.all((await keysOf(namespace, '[abk]')).map((key) => admin.pttl(key)))
  t.same(
    ttls.map((ttl) => ttl > HOUR / 2),
    [true, true, true]
  )
})

const LENGTHENINGS = [
  [slidingWindow(10 * MINUTE), slidingWindow(30 * DAY)],
  [tokenBucket(0.1), tokenBucket(1e-5)]
]
for (const [short, long] of LENGTHENINGS) {
  t.test(
    `a restart with slower settings lengthens the TTL of idle keys, and none shortens it (${short.kind})`,
    async (t) => {
      const { ledger, namespace } = openValkeyLedger(t, server)
      const account = accountOf(ledger, short)
      await Promise.all(
        Array.from({ length: 500 }, (_, i) => ledger.charge([hold({ ...account, key: `${i}` }, 90)]))
      )
      const keys = await keysOf(namespace, '[abk]')
      const lastLong = async () =>
        Math.min(...(await Promise.all(keys.map((key) => admin.pttl(key))))) > 29 * DAY
      t.notOk(await lastLong())
      accountOf(openValkeyLedger(t, server, { namespace }).ledger, long)
      await eventually(lastLong)
      await ledger.charge([hold({ ...account, key: '0' }, 1)])
      t.ok(await lastLong())
    }
  )
}

t.test('a replica that cannot lengthen the TTLs says so, and leaves the work to the next', async (t) => {
  const { ledger, namespace } = openValkeyLedger(t, server)
  await ledger.charge([hold(accountOf(ledger, slidingWindow(10 * MINUTE)), 90)])
  await admin.acl('SETUSER', 'blind', 'on', '>secret', '~*', '+@all', '-zscan')
  const blind = openValkeyLedger(t, { url: server.url.replace('//', '//blind:secret@') }, { namespace })
  accountOf(blind.ledger, slidingWindow(30 * DAY))
  await eventually(() => blind.errors.length > 0)
  t.match(blind.errors, [{ message: /NOPERM.*zscan/ }])
  await blind.ledger.close(0)

  accountOf(openValkeyLedger(t, server, { namespace }).ledger, slidingWindow(30 * DAY))
  const [key] = await keysOf(namespace, 'a')
  await eventually(async () => (await admin.pttl(key)) > 29 * DAY)
})

const FOREIGN = {
  'a later version': (key, value) => admin.set(key, Buffer.concat([Buffer.of(2), value.subarray(1)])),
  'a cut value': (key, value) => admin.set(key, value.subarray(0, -1)),
  'an empty value': (key) => admin.set(key, ''),
  'another type': (key) => admin.multi().del(key).hset(key, 'used', 1).exec()
}
for (const [what, write] of Object.entries(FOREIGN)) {
  for (const [kind, name] of [
    ['a', 'an account'],
    ['b', 'a budget']
  ]) {
    t.test(`${what} in ${name} fails only its own operations, and is left as it is`, async (t) => {
      const { ledger, namespace } = openValkeyLedger(t, server)
      const events = countedEvents()
      const bad = accountOf(ledger, slidingWindow(HOUR), { events })
      const good = accountOf(ledger, slidingWindow(HOUR), { id: 'other' })
      const open = await ledger.reserve([hold(bad, 10)])
      const [key] = await keysOf(namespace, kind)
      await write(key, await admin.getBuffer(key))
      const before = await admin.dumpBuffer(key)

      ledger.settle(open, [5])
      const mismatch = { fault: 'configuration_mismatch', unconfirmed: false }
      await Promise.all([
        t.rejects(ledger.reserve([hold(good, 1), hold(bad, 1)]), mismatch),
        t.rejects(ledger.read(bad), mismatch),
        t.rejects(ledger.setUsage(bad, 0), mismatch),
        t.resolveMatch(ledger.reserve([hold(good, 2)]), { standings: [{ remaining: 98 }] })
      ])
      t.same(events.counts.lost, ['reconciliation configuration_mismatch'])
      t.same(await admin.dumpBuffer(key), before)
    })
  }
}
