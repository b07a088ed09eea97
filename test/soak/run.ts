// npm run soak -- [--seed N] [--calls N] [--rounds N]
import { parseArgs } from 'node:util'
import { soak } from './soak.js'

const MOST_PROBLEMS_SHOWN = 30

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    calls: { type: 'string', default: '200000' },
    rounds: { type: 'string', default: '10' }
  }
})
const options = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)]))
for (const [name, value] of Object.entries(options)) {
  // The heap's growth is measured from the end of the first round.
  const least = name === 'rounds' ? 2 : 1
  if (!Number.isInteger(value) || value < least)
    throw new Error(`--${name} takes a whole number from ${least}`)
}

const seconds = () => `${Math.round(performance.now() / 1000)} s`
const megabytes = ({ heapBytes }) => (heapBytes / 1e6).toFixed(1)

function printRound({ round, calls, heaps }) {
  const sizes = Object.values(heaps).map((sizes) => megabytes(sizes.at(-1)))
  console.log(
    `Round ${round} of ${options.rounds}: ${calls} calls, ${seconds()}, heaps ${sizes.join(', ')} MB`
  )
}

function printTable(title, rows) {
  console.log(`\n${title}`)
  for (const [name, value] of Object.entries(rows))
    console.log(`  ${name.padEnd(36)}${value.toLocaleString('en').padStart(14)}`)
}

function printFigures({ calls, requests, forwarded, records, faults, heaps, tokens, problems }) {
  printTable('Traffic', {
    calls,
    'requests, with retries after 503': requests,
    'reached the upstream': forwarded,
    'usage records': records
  })
  printTable('Scenes and faults', Object.fromEntries(Object.entries(faults).sort(([, a], [, b]) => b - a)))
  printTable('Weighted tokens', {
    'charged as reported': tokens.reported,
    'charged by approximation': tokens.approximated,
    lost: tokens.lost,
    'counted twice or overcharged': tokens.countedTwice
  })
  const growth = Object.entries(heaps).map(([name, sizes]) => [
    name,
    `${megabytes(sizes[0])} to ${megabytes(sizes.at(-1))}`
  ])
  printTable('Live heap in MB, after the first round and the last', Object.fromEntries(growth))
  console.log(['', ...problems.slice(0, MOST_PROBLEMS_SHOWN)].join('\n'))
  console.log(
    `Seed ${options.seed}, ${seconds()}: ${problems.length === 0 ? 'passed' : `FAILED, ${problems.length} problems`}`
  )
}

const teardowns = []
try {
  const figures = await soak(
    { teardown: (step) => teardowns.unshift(step) },
    { ...options, onRound: printRound }
  )
  printFigures(figures)
  process.exitCode = figures.problems.length === 0 ? 0 : 1
} catch (error) {
  console.error(error)
  process.exitCode = 1
}
for (const step of teardowns) await step()
// After a crash, callers may still be retrying.
process.exit()
