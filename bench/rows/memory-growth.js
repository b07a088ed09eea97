// How the memory ledger behaves at a million keys: the cost of a call, its longest pauses, what it keeps.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { heapBytesEach, microsEach } from '../support/measure.js'
import { ACTUAL, ALGORITHMS, keyOf, ourLimiter, steadySide, totalUsed } from '../support/memory-limiters.js'

const KEYS = 1_000_000
const CALLS = 500_000
const CALLS_PER_TURN = 100
/** Long enough for any key's usage to leave. */
const IDLE_MS = 7 * 86_400_000

/** Time stands still, and the ledger's one timer runs when `runTimer` says. */
function steppedClock() {
  let now = 0
  let timer
  return {
    now: () => now,
    wallNow: () => now,
    after(_delayMs, callback) {
      timer = callback
      return () => (timer = undefined)
    },
    skip: (ms) => (now += ms),
    runTimer() {
      const callback = timer
      timer = undefined
      callback?.()
      return callback !== undefined
    }
  }
}

/** Runs `step` once a turn until it returns false. Garbage collection inside a step counts. */
async function longestStepMs(step) {
  let longest = 0
  for (let more = true; more; await nextTurn()) {
    const start = performance.now()
    more = step()
    longest = Math.max(longest, performance.now() - start)
  }
  return longest
}

/** Fills a table, then lets every key go idle and be cleaned away. */
async function fillAndDrain(limiter, clock) {
  let served = 0
  const fillMs = await longestStepMs(() => {
    limiter.serve(CALLS_PER_TURN, () => keyOf(served++))
    return served < KEYS
  })
  const tokens = await totalUsed(limiter, KEYS, keyOf)
  clock.skip(IDLE_MS)
  const drainMs = await longestStepMs(clock.runTimer)
  if (limiter.budget.activeKeys > 0) throw new Error('Idle keys were left in the table')
  return { fillMs, drainMs, tokens }
}

const cycleCase = (algorithm, labels, measure) => ({
  rounds: 3,
  ...labels,
  setup: () => ({
    async us() {
      const clock = steppedClock()
      const limiter = ourLimiter(algorithm, clock)
      const result = await measure(() => fillAndDrain(limiter, clock))
      await limiter.release()
      return result
    },
    tokens: KEYS * ACTUAL
  })
})

const bytesKept = (cycle) => heapBytesEach(KEYS, async () => (await cycle()).tokens)

const pause = (field) => async (cycle) => {
  const { [field]: value, tokens } = await cycle()
  return { value, tokens }
}

// Every algorithm has the same table, and this one has the widest rows.
const name = 'sliding window'
const algorithm = ALGORITHMS[name]

export const cases = [
  // The first load shows the table's own growth. The second adds the misses of the processor's cache.
  ...[
    { load: '1,000 of them calling', busyKeys: 1000 },
    { load: 'all of them calling', busyKeys: KEYS }
  ].map(({ load, busyKeys }) => ({
    name: `${name}, 1,000,000 keys, ${load}`,
    unit: 'µs/call',
    against: 'ours at 1,000 keys',
    goal: { atMost: 1.5 },
    rounds: 3,
    async setup() {
      const large = ourLimiter(algorithm)
      large.serve(KEYS - busyKeys, (i) => keyOf(busyKeys + i))
      const side = (limiter, keyCount) => steadySide(limiter, { keyCount, calls: CALLS, measure: microsEach })
      return {
        us: await side(large, busyKeys),
        peer: await side(ourLimiter(algorithm), 1000),
        tokens: CALLS * ACTUAL
      }
    }
  })),
  cycleCase(
    algorithm,
    { name: `${name}, longest pause in growing`, unit: 'ms', goal: { atMost: 10 } },
    pause('fillMs')
  ),
  cycleCase(
    algorithm,
    { name: `${name}, longest pause in cleaning`, unit: 'ms', goal: { atMost: 10 } },
    pause('drainMs')
  ),
  cycleCase(
    algorithm,
    { name: `${name}, kept after cleaning`, unit: 'bytes/key', goal: { atMost: 1 }, rounds: 1 },
    bytesKept
  )
]
