import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify, inspect } from 'node:util'
import t from 'tap'
import { hold, HOUR, slidingWindow } from '../ledger/fixture.js'
import { eventually, freePort, spawnValkey } from '../support/valkey.js'
import {
  accountOf,
  documentedAcl,
  openValkeyLedger,
  readRecords,
  usedAndHeld,
  valkeyOptions
} from '../support/valkey-ledger.js'

const run = promisify(execFile)
const server = await spawnValkey(t)
const admin = server.connect()
const hourly = (ledger) => accountOf(ledger, slidingWindow(HOUR))
const PASSWORD = 'p@ss/w:rd%'
const urlOf = (user, password = PASSWORD, db = 0) =>
  `valkey://${user}:${encodeURIComponent(password)}@127.0.0.1:${server.port}/${db}`

const documentedRules = documentedAcl().rules
await admin.acl('SETUSER', 'praxis', 'on', `>${PASSWORD}`, ...documentedRules)

/** Reserves, waits for room, settles with a record, and gives what the store then holds. */
async function exercise(ledger, options) {
  const account = hourly(ledger)
  const open = await ledger.reserve([hold(account, 10)])
  let wakes = 0
  const stop = ledger.watch(account, () => wakes++)
  await eventually(() => wakes === 2)
  ledger.settle(open, [4], { stream: 'usage', maxLength: 10, fields: { cost: '4' } })
  await eventually(() => wakes === 3)
  stop()
  return [await usedAndHeld(ledger, account), await readRecords(options, 'usage')]
}
const EXERCISED = [[4, 0], [{ cost: '4' }]]

await t.test('a URL gives the user, password and database, and the documented ACL is enough', async (t) => {
  const { ledger, options, errors } = openValkeyLedger(
    t,
    { url: urlOf('praxis', PASSWORD, 3) },
    { namespace: 'praxis:acl' }
  )
  t.same(await exercise(ledger, options), EXERCISED)
  t.same(errors, [])
  t.same(await admin.acl('LOG'), [])
  t.same(await admin.keys('praxis:acl:*'), [])
  t.not((await server.connect({ db: 3 }).keys('praxis:acl:*')).length, 0)
})

await admin.acl('SETUSER', 'partial', 'on', `>${PASSWORD}`, ...documentedRules, '-zadd')
const FAULTS = {
  'a wrong password': [urlOf('praxis', 'wrong-secret'), /WRONGPASS/],
  'a database that is not there': [urlOf('praxis', PASSWORD, 99), /DB index is out of range/],
  'a user who lacks a command': [urlOf('partial'), /may not run ZADD/]
}
for (const [fault, [url, message]] of Object.entries(FAULTS)) {
  await t.test(`${fault} is named, without credentials, and nothing is written`, async (t) => {
    const { ledger, errors } = openValkeyLedger(t, { url }, { namespace: 'praxis:refused' })
    await t.rejects(ledger.reserve([hold(hourly(ledger), 10)]), { fault: 'unavailable', message })
    t.match(errors, [{ message }])
    t.notMatch(inspect(errors, { depth: 9 }), /wrong-secret|p@ss|p%40ss/)
    t.same(await admin.keys('praxis:refused:*'), [])
  })
}

t.test('a server that repeats an unknown AUTH does not get the password logged', async (t) => {
  const { port } = await spawnValkey(t, { config: ['rename-command AUTH ""'] })
  const { ledger, errors } = openValkeyLedger(t, { url: `redis://:hunter2@127.0.0.1:${port}` })
  await t.rejects(ledger.read(hourly(ledger)), { message: /unknown command/ })
  t.notMatch(inspect(errors), /hunter2/)
})

const HOST_SETTINGS = [
  { keyPrefix: 'host:' },
  {
    keyPrefix: 'host:',
    lazyConnect: true,
    enableAutoPipelining: true,
    stringNumbers: true,
    replyMapping: 'resp3'
  },
  { keyPrefix: 'host:', enableOfflineQueue: false, protocol: 2 }
]
for (const settings of HOST_SETTINGS) {
  t.test(`the host's client keeps its prefix and stays as it was: ${Object.keys(settings)}`, async (t) => {
    const client = server.connect(settings)
    const describe = () =>
      structuredClone([
        Object.keys(client.options),
        client.listenerCount('error'),
        client.options.maxRetriesPerRequest
      ])
    const before = describe()
    const { ledger, options, namespace } = openValkeyLedger(t, { kind: 'client', client })
    await usedAndHeld(ledger, hourly(ledger))
    t.same(await exercise(ledger, options), EXERCISED)
    await ledger.close(HOUR)
    t.same(await admin.keys(`${namespace}*`), [])
    t.equal((await admin.keys(`host:${namespace}*`)).length, 5)
    t.same(describe(), before)
    t.equal(await client.ping(), 'PONG')
  })
}

t.test('TLS is used for rediss:// and valkeys://, and the certificate is checked', async (t) => {
  const [key, certificate] = ['key.pem', 'certificate.pem'].map((name) => join(t.testdirName, name))
  t.testdir()
  const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1']
  await run('openssl', [
    'req',
    '-x509',
    '-newkey',
    'rsa:2048',
    '-nodes',
    ...subject,
    '-keyout',
    key,
    '-out',
    certificate
  ])
  const port = await freePort()
  await spawnValkey(t, {
    config: [
      `tls-port ${port}`,
      `tls-cert-file "${certificate}"`,
      `tls-key-file "${key}"`,
      'tls-auth-clients no'
    ]
  })

  const { ledger } = openValkeyLedger(t, { url: `rediss://127.0.0.1:${port}` })
  await t.rejects(ledger.read(hourly(ledger)), { message: /self.signed certificate/ })

  // Node reads extra authorities only when it starts. The process also ends only if closing released everything.
  const program = `
    import { createValkeyLedger } from './lib/ledger/valkey/valkey-ledger.ts'
    import { specOf, slidingWindow } from './test/ledger/fixture.ts'
    const ledger = createValkeyLedger({ ...JSON.parse(process.argv[1]), onConnectionError: console.log })
    const account = { budget: ledger.open(specOf('a', slidingWindow())), key: 'ada', capacity: 100 }
    ledger.watch(account, () => {})
    console.log(String((await ledger.reserve([{ ...account, amount: 30, enforcement: 'hard' }])).standings[0].remaining))
    await ledger.close(1000)`
  const options = JSON.stringify(valkeyOptions({ url: `valkeys://127.0.0.1:${port}` }))
  const { stdout } = await run(
    process.execPath,
    ['--import', 'tsx', '--input-type=module', '-e', program, options],
    {
      cwd: new URL('../..', import.meta.url),
      env: { ...process.env, NODE_OPTIONS: '', NODE_EXTRA_CA_CERTS: certificate }
    }
  )
  t.equal(stdout, '70\n')
})
