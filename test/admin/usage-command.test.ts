import { randomUUID } from 'node:crypto'
import t from 'tap'
import { tokenFilter } from '../support/proxy.js'
import { freePort, startValkey } from '../support/valkey.js'
import { gatewayFile, scratchFile, startAdmin, usageCommand, valkeyBackend } from './support.js'

const server = await startValkey(t)
const client = server.connect()
const JAN = (day) => Date.UTC(2020, 0, day)
const FIGURES = { input: 1, cached_input: 2, cache_write: 3, output: 4, reasoning: 5, cost: 15 }

/** Writes a stream, and returns its key and a function that runs the command on it. */
async function streamOf(records) {
  const namespace = randomUUID()
  const key = `${namespace}:{0}:r:usage`
  await Promise.all(
    records.map(({ time = JAN(1), ...fields }) => {
      const record = { time, filter: 'llm', rule: 'all', source: 'reported', ...FIGURES, ...fields }
      return client.xadd(key, `${time}-*`, ...Object.entries(record).flat())
    })
  )
  return { key, run: (...args) => usageCommand(['--url', server.url, '--namespace', namespace, ...args]) }
}

t.test("it sums real calls from a file's streams, each stream once", async (t) => {
  const backend = valkeyBackend(server)
  const more = { backend, usage_records: { identity: true }, prices: { small: { input: 1, output: 2 } } }
  const filter = tokenFilter({ capacity: 1e6 }, { name: 'llm', ...more })
  const { call, praxis } = await startAdmin(t, filter)
  await call({ user: 'ada', team: 'search', plan: 'pro,beta' }, 'small')
  await call({ user: 'grace', team: 'search' }, 'small')
  await call({ user: 'ada' }, 'homemade')
  await praxis.read({ rule: 'all' })

  const twin = {
    ...filter,
    name: 'twin',
    backend: { ...backend, url: `${server.url.replace('redis', 'valkey')}/0` }
  }
  const file = gatewayFile(scratchFile(t), [filter, twin])
  const run = (...args) => usageCommand([file, ...args])
  const table = await run('--by', 'model', '--from', '1h')
  t.same(table.stdout.split('\n'), [
    'model     records  input  cached_input  cache_write  output  reasoning  cost          usd  approximated  unpriced',
    'homemade        1     10             0            0      20          0    30  0.000000000             0         1',
    'small           2     20             0            0      40          0    60  0.000100000             0         0',
    'TOTAL           3     30             0            0      60          0    90  0.000100000             0         1',
    ''
  ])
  t.same([table.code, table.stderr], [0, ''])
  const { groups } = (
    await run('--by', 'subject,attribute:plan', '--by', 'attribute:constructor', '--format', 'json')
  ).json()
  t.hasStrict(groups, [
    { subject: 'ada', 'attribute:plan': 'beta,pro', 'attribute:constructor': null, cost: 30 },
    { subject: 'ada', 'attribute:plan': null, cost: 30 },
    { subject: 'grace', cost: 30 }
  ])
})

t.test('money adds up exactly, beyond what a double holds', async (t) => {
  const { run } = await streamOf([{ usd: '9007199.254740993' }, ...Array(2500).fill({ usd: '0.100000001' })])
  t.hasStrict((await run('--format', 'json')).json().total, { records: 2501, usd: '9007449.254743493' })
})

t.test('a range includes its start and not its end, in UTC', async (t) => {
  const { run } = await streamOf([JAN(2) - 1, JAN(2), JAN(3), JAN(4)].map((time) => ({ time })))
  const report = (
    await run('--from', '2020-01-02', '--to', '2020-01-04T01:00+01:00', '--by', 'day', '--format', 'json')
  ).json()
  t.same(
    report.groups.map(({ day, records }) => [day, records]),
    [
      ['2020-01-02', 1],
      ['2020-01-03', 1]
    ]
  )
  t.hasStrict(report, {
    from: '2020-01-02T00:00:00.000Z',
    to: '2020-01-04T00:00:00.000Z',
    trimmed_up_to: null
  })
})

t.test('it says when trimming has cut into the range, and only then', async (t) => {
  const { run, key } = await streamOf([1, 2, 3, 4].map((day) => ({ time: JAN(day) })))
  await client.xtrim(key, 'MAXLEN', 2)
  const cut = await run('--from', '2020-01-02', '--format', 'json')
  t.match(cut.stderr, /trimming has cut into this range: records up to 2020-01-03T00:00:00.000Z/)
  t.hasStrict(cut.json(), { trimmed_up_to: '2020-01-03T00:00:00.000Z', total: { records: 2 } })
  t.equal((await run('--from', '2020-01-03T12:00')).stderr, '')
})

t.test('names stay text in a spreadsheet and in a terminal', async (t) => {
  const models = ['=1+1', '+1', '-1', '@A1', 'a;=1', '<b>"x",\ny</b>', '\u001b[2J\u202e']
  const { run } = await streamOf(models.map((model) => ({ model })))
  const { stdout } = await run('--by', 'model', '--format', 'csv')
  const cells = stdout.replace(/^.*\n/, '').split(',1,1,2,3,4,5,15,0.000000000,0,1\n')
  t.same(cells, ["'+1", "'-1", '"<b>""x"",\ny</b>"', "'=1+1", "'@A1", '\u001b[2J\u202e', '"a;=1"', ''])
  const table = (await run('--by', 'model')).stdout
  t.notMatch(table.replaceAll('\n', ''), /[\p{Cc}\p{Cf}]/u)
  t.equal(table.split('\n').length, models.length + 3)
})

t.test('it warns of what would make the sums misleading', async (t) => {
  const { run } = await streamOf([{}, { filter: 'other' }, { cost: 'many' }, { usd: '1e3' }])
  const { stderr, code } = await run('--by', 'subject')
  t.equal(code, 0)
  t.match(
    stderr,
    /from 2 filters.*\n.*2 of the records have no subject.*\n.*2 of the entries are not usage records/
  )
  t.hasStrict((await run('--filter', 'other', '--format', 'json')).json().total, { records: 1 })
  t.match((await run('--stream', 'usge')).stderr, /no records were found/)
})

t.test('a mistake exits with 2 and names its cause', async (t) => {
  const url = ['--url', server.url]
  const mistakes = [
    [[], /one gateway file, or --url/],
    [['gateway.yaml', '--stream', 'other'], /one gateway file, or --url/],

    [[...url, '--by', 'modl'], /Did you mean "model"/],
    [[...url, '--from', '2020-02-30'], /--from takes a time/],
    [[...url, '--from', '1h', '--to', '2h'], /before --to/],
    [[...url, '--format', 'xml'], /table, json, csv/],
    [[...url, '--form', '1h'], /Unknown option '--form'/],
    [['--url', '${NO_SUCH_NAME}'], /NO_SUCH_NAME/],
    [['--url', 'http://:hunter2@127.0.0.1'], /^(?!.*hunter2).*expected a URL/s]
  ]
  const refusals = mistakes.map(async ([args, stderr]) => {
    t.match(await usageCommand(args), {
      code: 2,
      stdout: /^$/,
      stderr
    })
  })
  await Promise.all(refusals)
  t.match(await usageCommand(['--help']), { code: 0, stdout: /Usage: praxis-gateway usage FILE/ })
})

t.test('a file that keeps no records exits with 1', async (t) => {
  t.match(await usageCommand([gatewayFile(scratchFile(t), [tokenFilter()])]), {
    code: 1,
    stderr: /No filter in .* has usage_records/
  })
})

t.test('a store that is down exits with 1, and shows no password', async (t) => {
  const result = await usageCommand(['--url', '${STORE}'], {
    STORE: `redis://:hunter2@127.0.0.1:${await freePort()}`
  })
  t.match(result, { code: 1, stdout: /^$/, stderr: /^(?!.*hunter2)The store is unavailable/s })
})
