// The gateway with key-auth, both filters and a header rewrite: its throughput, and how it grows with its file.
import { fromFile, keyOf } from '../support/gateway-file.js'
import { EMBEDDINGS, PROMPT, repeatsFor, SMALL, smallJson, THROUGHPUT_LOADS } from '../support/loads.js'
import { CALLS_PER_SECOND, compare, CPU, gateway } from '../support/proxy-rig.js'

const module = new URL('../support/gateway-file.js', import.meta.url).href
const ours = (options) => ({ module, name: 'fromFile', options })
const against = 'bare @fastify/http-proxy'

function withKeys(load, consumers = 1000) {
  return {
    ...load,
    lighter: load.lighter && withKeys(load.lighter, consumers),
    headers: (n) => ({ ...load.headers(n), authorization: `Bearer ${keyOf(n % consumers)}` })
  }
}

/** Microseconds for each consumer, with a route for every ten. Nothing is sent to the upstream. */
const loading = (consumers) => async () => {
  const start = performance.now()
  const { app } = await fromFile({ upstream: 'http://127.0.0.1:9', consumers, routes: consumers / 10 })
  const value = ((performance.now() - start) * 1000) / consumers
  const loaded = app.gateway.description.consumers.length
  await app.close()
  return { value, tokens: loaded }
}

export const cases = [
  ...Object.entries(THROUGHPUT_LOADS).map(([name, load]) => ({
    name,
    unit: 'calls/s',
    against,
    goal: { atLeast: 0.85 },
    ...repeatsFor(name),
    // On large bodies one bare proxy may be twice as fast as the next, by how its allocator has settled.
    ...(name === PROMPT && { runs: 5 }),
    ...(name === EMBEDDINGS && { runs: 3 }),
    setup: () => compare(withKeys(load()), { us: ours(), peer: gateway('bare') }, CALLS_PER_SECOND)
  })),
  {
    name: 'small JSON, both logging at info',
    unit: 'calls/s',
    against,
    goal: { atLeast: 0.85 },
    setup() {
      const peer = { module, name: 'bareWithLogs', countsNothing: true }
      return compare(
        withKeys(THROUGHPUT_LOADS[SMALL]()),
        { us: ours({ logs: true }), peer },
        CALLS_PER_SECOND
      )
    }
  },
  {
    name: 'a request with 10,000 consumers and 1,000 routes',
    unit: 'µs',
    against: '10 consumers and 1 route',
    goal: { atMost: 1.15 },
    rounds: 3,
    setup() {
      // The same ten callers on both sides, so that only the file differs.
      const sides = { us: ours({ consumers: 10_000, routes: 1000 }), peer: ours({ consumers: 10 }) }
      return compare(withKeys(smallJson(), 10), sides, CPU)
    }
  },
  {
    name: 'loading 10,000 consumers and 1,000 routes, per consumer',
    unit: 'µs',
    against: 'a tenth of each',
    goal: { atMost: 1.25 },
    rounds: 2,
    setup: async () => ({ us: loading(10_000), peer: loading(1000), tokens: { us: 10_000, peer: 1000 } })
  }
]
