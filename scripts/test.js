// Runs tap, then closes with one plain line that any CI can read.
import { spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync } from 'node:fs'

const results = '.tap/results.tap'
mkdirSync('.tap', { recursive: true })
rmSync(results, { force: true })

const { status } = spawnSync(
  'tap',
  ['--reporter=terse', `--output-file=${results}`, ...process.argv.slice(2)],
  {
    stdio: 'inherit',
    shell: process.platform === 'win32'
  }
)

const tap = readFileSync(results, 'utf8')
// Where `CI` is set, the reporter prints nothing beside an output file.
for (const failure of tap.match(/^( *)not ok .*(?:\n\1 .*)*/gm) ?? []) console.log(failure)

const summary = tap.match(/^# \{ total: .*\}$/m)?.[0] ?? ''
const count = (name) => Number(summary.match(new RegExp(`${name}: (\\d+)`))?.[1] ?? 0)
console.log(`${count('pass')} passed, ${count('total') - count('pass')} failed`)
process.exitCode = status === 0 && count('pass') > 0 ? 0 : 1
