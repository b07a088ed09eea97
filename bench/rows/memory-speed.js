// Reserve and settle in memory.
import { throughput } from '../support/measure.js'
import { ACTUAL, ALGORITHMS, ourLimiter, peerLimiter, steadySide } from '../support/memory-limiters.js'

const CALLS = 400_000

export const cases = Object.entries(ALGORITHMS).flatMap(([name, algorithm]) =>
  [1, 100_000].map((keyCount) => ({
    name: `${name}, ${keyCount === 1 ? '1 key' : '100,000 keys'}`,
    unit: 'calls/s',
    against: 'RateLimiterMemory',
    goal: { atLeast: 2 },
    rounds: 7,
    async setup() {
      const load = { keyCount, calls: CALLS, measure: throughput }
      return {
        us: await steadySide(ourLimiter(algorithm), load),
        peer: await steadySide(peerLimiter(), load),
        tokens: CALLS * ACTUAL
      }
    }
  }))
)
