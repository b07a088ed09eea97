// The memory ledger and its peer, behind one shape. `serve` reserves an estimate and settles a smaller amount
// for each of `calls` requests, whose keys it gets from `keyAt`.
import { RateLimiterMemory } from 'rate-limiter-flexible'
import { systemClock } from '../../dist/lib/clock.js'
import { MemoryLedger } from '../../dist/lib/ledger/memory/memory-ledger.js'

const ESTIMATE = 500
export const ACTUAL = 120
const CAPACITY = 2_000_000_000
const READS_AT_ONCE = 250
export const WINDOW_MS = 3_600_000

// Nothing leaves the window during a run, and no whole token is refilled, so the counts can be checked.
export const ALGORITHMS = {
  'sliding window': { kind: 'sliding_window', windowMs: WINDOW_MS },
  'token bucket': { kind: 'token_bucket', refillPerSecond: 0.001 }
}

/** A flat string, as a parsed header or token gives. Consecutive numbers give unrelated keys. */
export const keyOf = (i) => Buffer.from(`user-${(Math.imul(i, 0x9e3779b1) >>> 0).toString(36)}`).toString()

/** Visits every key once per cycle, in an order unlike that of their creation. */
function scatteredKeys(count) {
  const keys = Array.from({ length: count }, (_, i) => keyOf(i))
  return { keys, keyAt: (call) => keys[(call * 7919) % count] }
}

export function ourLimiter(algorithm, clock = systemClock) {
  const ledger = new MemoryLedger(clock)
  const caps = { maxKeys: 2_000_000, maxReservations: 200_000, leaseMs: 30_000 }
  const budget = ledger.open({ id: 'bench', unit: 'tokens', algorithm, ...caps })
  return {
    budget,
    serve(calls, keyAt) {
      for (let call = 0; call < calls; call++) {
        const hold = { budget, key: keyAt(call), capacity: CAPACITY, amount: ESTIMATE, enforcement: 'hard' }
        ledger.settle(ledger.reserve([hold]), [ACTUAL])
      }
    },
    usedBy: (key) => Math.ceil(ledger.read({ budget, key, capacity: CAPACITY }).used),
    release: () => ledger.close(0)
  }
}

export function peerLimiter() {
  // Without a prefix it builds no second string for each key.
  const limiter = new RateLimiterMemory({ points: CAPACITY, duration: WINDOW_MS / 1000, keyPrefix: '' })
  return {
    async serve(calls, keyAt) {
      for (let call = 0; call < calls; call++) {
        const key = keyAt(call)
        await limiter.consume(key, ESTIMATE)
        await limiter.reward(key, ESTIMATE - ACTUAL)
      }
    },
    usedBy: async (key) => (await limiter.get(key))?.consumedPoints ?? 0,
    release: () => Promise.all(limiter.dump().storage.map(({ key }) => limiter.delete(key)))
  }
}

export async function totalUsed(limiter, keyCount, keyAt) {
  let total = 0
  for (let from = 0; from < keyCount; from += READS_AT_ONCE) {
    const length = Math.min(READS_AT_ONCE, keyCount - from)
    const reads = Array.from({ length }, (_, i) => limiter.usedBy(keyAt(from + i)))
    for (const used of await Promise.all(reads)) total += used
  }
  return total
}

/** One side of a case: each round serves `calls` requests over a table of `keyCount` keys that is already full. */
export async function steadySide(limiter, { keyCount, calls, measure }) {
  const { keys, keyAt } = scatteredKeys(keyCount)
  await limiter.serve(keyCount, (i) => keys[i])
  let counted = keyCount * ACTUAL
  return async () => {
    const { value } = await measure(calls, () => limiter.serve(calls, keyAt))
    const before = counted
    counted = await totalUsed(limiter, keyCount, (i) => keys[i])
    return { value, tokens: counted - before }
  }
}
