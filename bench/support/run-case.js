// Runs one case's sides in turn, in this process, and sends each round's values to the parent.
const [rowUrl, index, rounds] = process.argv.slice(2)
const { cases } = await import(rowUrl)
const { tokens, teardown, areElsewhere, ...sides } = await cases[index].setup()
const names = ['us', 'peer', 'baseline'].filter((name) => sides[name])

async function measure(name) {
  if (!areElsewhere) globalThis.gc()
  const result = await sides[name]()
  const expected = typeof tokens === 'object' ? tokens[name] : tokens
  if (name !== 'baseline' && (expected === undefined || result.tokens !== expected)) {
    throw new Error(`"${name}" counted ${result.tokens} tokens, and the right number is ${expected}`)
  }
  if (!Number.isFinite(result.value)) throw new Error(`"${name}" measured ${result.value}`)
  return result.value
}

const samples = []
try {
  for (let round = 0; round <= Number(rounds); round++) {
    const sample = {}
    for (const name of names) sample[name] = await measure(name)
    if (round > 0) samples.push(sample)
    // So that no side always runs first.
    names.reverse()
    process.stderr.write('.')
  }
} finally {
  await teardown?.()
}
// A peer's timers may still be pending.
process.send(samples, () => process.exit(0))
