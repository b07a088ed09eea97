// The callers of the simulation. Each workload asks for about twice its budget of tokens a minute.
//
// `nextCall(random)` gives what the provider will count, which the limiter cannot know in advance.

/** Numbers between 0 and 1, the same for one seed. */
export function seededRandom(seed) {
  let state = Math.imul(seed, 0x85ebca6b)
  return () => {
    state = (state + 0x9e3779b9) | 0
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97)
    return (((bits ^ (bits >>> 15)) >>> 0) + 0.5) / 2 ** 32
  }
}

const between = (random, low, high) => low + random() * (high - low)
const pick = (random, values) => values[Math.floor(random() * values.length)]

/** With a `spread` of 1.2, one in a hundred is over 16 times the median. */
function logNormal(random, median, spread) {
  const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random())
  return Math.ceil(median * Math.exp(spread * normal))
}

export const WORKLOADS = {
  'large caps': {
    capacity: 500_000,
    outputCapacity: 300_000,
    callsPerMinute: 1000,
    // Reserving each call's cap serves under half of the budget.
    starvesMaxTokens: true,
    weights: {},
    nextCall(random) {
      const input = logNormal(random, 300, 0.8)
      return {
        prompt: { input, cached_input: 0, cache_write: 0 },
        bytes: Math.round(input * between(random, 3.6, 4.6)),
        cap: pick(random, [8192, 16_384, 32_768]),
        output: logNormal(random, 300, 1.2),
        tokensPerSecond: between(random, 40, 120),
        cancelsAt: undefined
      }
    }
  },

  // A turn reads its history from the cache and writes what is new. One in ten finds the cache cold.
  'coding agents': {
    capacity: 2_000_000,
    outputCapacity: 60_000,
    callsPerMinute: 300,
    weights: { cached_input: 0.1, cache_write: 1.25 },
    nextCall(random) {
      const length = Math.round(10_000 * 15 ** random())
      const written = random() < 0.1 ? length : Math.min(length, logNormal(random, 1000, 1))
      return {
        prompt: { input: 4, cached_input: length - written, cache_write: written },
        bytes: Math.round(length * between(random, 3.2, 4.2)),
        cap: 32_000,
        output: logNormal(random, 250, 1.2),
        tokensPerSecond: between(random, 40, 80),
        // The share of its output that a call has had when its user stops it.
        cancelsAt: random() < 0.3 ? random() : undefined
      }
    }
  }
}
