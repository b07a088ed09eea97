// npm run bench [-- [ROW [CASE]] [--json] [--rounds N]]
//
// A row is a file, bench/rows/ROW.js. ROW picks the rows whose names start with it, and CASE the cases whose
// names contain it. Rows import the built code from ../../dist/lib/. Each case runs in a process of its own.
//
//   export const cases = [
//     {
//       name: 'one key',
//       unit: 'ops/s',
//       against: 'RateLimiterMemory',
//       goal: { atLeast: 2 },  // or { atMost: 0.5 }, or none; on the ratio us / peer
//       rounds: 5,             // the default; one more comes first, to warm up
//       runs: 1,               // the default; each run sets up afresh, and the rounds of all are pooled
//       async setup() {
//         return { us, peer, baseline, tokens, teardown }
//       }
//     }
//   ]
//
// `us` and `peer` each run one round and resolve to `{ value, tokens }`: the figure, in `unit`, and how many
// tokens that side counted in the round, which must equal the `tokens` from `setup`. support/measure.js makes
// such results for throughput, time, CPU and heap. The rest is optional:
// - `baseline` is a third side whose value is subtracted from both, for "CPU added". Its tokens are not checked.
// - `areElsewhere` says that the sides run in other processes. This one then collects no garbage before a round,
//   which would only slow the traffic that it makes for whichever side goes first.
// - Without `peer`, the goal is on our own figure.
// - `tokens` may be `{ us, peer }`, as when the peer is a bare proxy that counts nothing.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { formatTable, summarise } from './support/report.js'

const { values: options, positionals } = parseArgs({
  options: { json: { type: 'boolean' }, rounds: { type: 'string' } },
  allowPositionals: true
})
const [rowPrefix = '', casePart = ''] = positionals

function quit(message) {
  console.error(message)
  process.exit(2)
}

async function runOnce(rowUrl, index, rounds) {
  // The child's output goes to stderr, which leaves stdout to the results.
  const child = fork(new URL('support/run-case.js', import.meta.url), [rowUrl.href, index, rounds], {
    execArgv: ['--expose-gc'],
    stdio: ['ignore', 2, 2, 'ipc']
  })
  let samples
  child.on('message', (message) => (samples = message))
  const [code] = await once(child, 'close')
  return code === 0 ? samples : undefined
}

/** Two processes of the same code can differ by a microsecond or two a request, for as long as they live. */
async function runCase(rowUrl, index, { rounds = 5, runs = 1 }) {
  const pooled = []
  for (let run = 0; run < runs; run++) {
    const samples = await runOnce(rowUrl, index, options.rounds ?? rounds)
    if (!samples) return undefined
    pooled.push(...samples)
  }
  return pooled
}

if (options.rounds !== undefined && !/^[1-9]\d*$/.test(options.rounds)) {
  quit(`--rounds takes a whole number above 0, not "${options.rounds}".`)
}

const rowsUrl = new URL('rows/', import.meta.url)
const allRows = readdirSync(rowsUrl)
  .filter((file) => file.endsWith('.js'))
  .map((file) => file.slice(0, -'.js'.length))
  .sort()
const rows = allRows.includes(rowPrefix) ? [rowPrefix] : allRows.filter((row) => row.startsWith(rowPrefix))
if (rows.length === 0) quit(`No row starts with "${rowPrefix}". The rows are: ${allRows.join(', ')}.`)

const results = []
for (const row of rows) {
  const rowUrl = new URL(`${row}.js`, rowsUrl)
  const { cases } = await import(rowUrl)
  for (const [index, benchCase] of cases.entries()) {
    if (!benchCase.name.includes(casePart)) continue
    process.stderr.write(`${row}: ${benchCase.name} `)
    const samples = await runCase(rowUrl, index, benchCase)
    process.stderr.write(` at ${Math.round(performance.now() / 1000)} s\n`)
    results.push(summarise(row, benchCase, samples))
  }
}
if (results.length === 0) quit(`No case of ${rows.join(', ')} has "${casePart}" in its name.`)

console.log(options.json ? JSON.stringify(results, null, 2) : `\n${formatTable(results)}`)
// A missed goal is a finding. Only a crash or a wrong count is a failure.
if (results.some(({ verdict }) => verdict === 'failed')) process.exitCode = 1
