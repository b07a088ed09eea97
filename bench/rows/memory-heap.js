// Heap for each of 200,000 keys that have made one call, the key's own string included.
import { heapBytesEach } from '../support/measure.js'
import { ACTUAL, ALGORITHMS, keyOf, ourLimiter, peerLimiter, totalUsed } from '../support/memory-limiters.js'

const KEYS = 200_000

const side = (createLimiter) => async () => {
  const limiter = createLimiter()
  const { value } = await heapBytesEach(KEYS, () => limiter.serve(KEYS, keyOf))
  const tokens = await totalUsed(limiter, KEYS, keyOf)
  await limiter.release()
  return { value, tokens }
}

export const cases = Object.entries(ALGORITHMS).map(([name, algorithm]) => ({
  name: `${name}, 200,000 keys`,
  unit: 'bytes/key',
  against: 'RateLimiterMemory',
  goal: { atMost: 0.5 },
  rounds: 3,
  setup: () => ({ us: side(() => ourLimiter(algorithm)), peer: side(peerLimiter), tokens: KEYS * ACTUAL })
}))
