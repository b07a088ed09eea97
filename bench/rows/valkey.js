// Reserve and settle on a local Valkey: throughput on a hot key and on many, and the latency of one admission.
import { RateLimiterRedis } from 'rate-limiter-flexible'
import { tsImport } from 'tsx/esm/api'
import { createValkeyLedger } from '../../dist/lib/ledger/valkey/valkey-ledger.js'
import { throughput } from '../support/measure.js'
import { ACTUAL, ALGORITHMS, keyOf, steadySide, WINDOW_MS } from '../support/memory-limiters.js'

const ESTIMATE = 500
const CAPACITY = 2_000_000_000
const IN_FLIGHT = 128
const CALLS = 120_000
const LATENCY_SAMPLES = 3000

async function startStore() {
  const { startValkey } = await tsImport('../../test/support/valkey.ts', import.meta.url)
  const cleanups = []
  const server = await startValkey({ teardown: (cleanup) => cleanups.unshift(cleanup) })
  const ledger = createValkeyLedger({
    connection: { kind: 'url', url: server.url },
    namespace: 'praxis:token_rate_limit',
    connectTimeoutMs: 5000,
    operationTimeoutMs: 5000,
    onConnectionError: console.error
  })
  const caps = { maxKeys: 100_000, maxReservations: 200_000, leaseMs: 30_000 }
  return {
    server,
    ledger,
    open: (id, algorithm) => ledger.open({ id, unit: 'tokens', algorithm, ...caps }),
    async teardown() {
      await ledger.close(1000)
      for (const cleanup of cleanups) await cleanup()
    }
  }
}

const holdOn = (budget, key) => ({ budget, key, capacity: CAPACITY, amount: ESTIMATE, enforcement: 'hard' })

async function inParallel(calls, serveOne) {
  let next = 0
  const worker = async () => {
    while (next < calls) await serveOne(next++)
  }
  await Promise.all(Array.from({ length: IN_FLIGHT }, worker))
}

function ourLimiter({ ledger, open }, algorithm) {
  const budget = open('bench', algorithm)
  const usedBy = async (key) => Math.ceil((await ledger.read(holdOn(budget, key))).used)
  return {
    usedBy,
    async serve(calls, keyAt) {
      await inParallel(calls, async (call) =>
        ledger.settle(await ledger.reserve([holdOn(budget, keyAt(call))]), [ACTUAL])
      )
      // A read comes after every settlement, so they are all inside the measured time.
      await usedBy(keyAt(0))
    }
  }
}

/** As with us, no request waits for its settlement. */
function peerLimiter({ server }) {
  const storeClient = server.connect({ enableAutoPipelining: true })
  const limiter = new RateLimiterRedis({ storeClient, points: CAPACITY, duration: WINDOW_MS / 1000 })
  return {
    usedBy: async (key) => (await limiter.get(key))?.consumedPoints ?? 0,
    async serve(calls, keyAt) {
      let lastReward
      await inParallel(calls, async (call) => {
        await limiter.consume(keyAt(call), ESTIMATE)
        lastReward = limiter.reward(keyAt(call), ESTIMATE - ACTUAL)
      })
      await lastReward
    }
  }
}

const throughputCases = [1, 10_000].flatMap((keyCount) =>
  Object.entries(ALGORITHMS).map(([name, algorithm]) => ({
    name: `${name}, ${keyCount === 1 ? 'one hot key' : '10,000 keys'}`,
    unit: 'calls/s',
    against: 'RateLimiterRedis',
    goal: { atLeast: keyCount === 1 ? 4 : 2 },
    async setup() {
      const store = await startStore()
      const load = { keyCount, calls: CALLS, measure: throughput }
      return {
        us: await steadySide(ourLimiter(store, algorithm), load),
        peer: await steadySide(peerLimiter(store), load),
        tokens: CALLS * ACTUAL,
        teardown: store.teardown
      }
    }
  }))
)

/** The median time of `ask`. What `afterwards` does with the answer is not timed. */
async function medianMicros(ask, afterwards) {
  const times = []
  while (times.length < LATENCY_SAMPLES) {
    const start = performance.now()
    const answer = await ask()
    times.push(performance.now() - start)
    await afterwards(answer)
  }
  return times.sort((a, b) => a - b)[LATENCY_SAMPLES / 2] * 1000
}

const latencyCases = Object.entries({ 'one budget': 1, 'a rule and three levels': 4 }).map(
  ([name, budgetCount]) => ({
    name: `admission latency, ${name}`,
    unit: 'µs',
    against: 'PING',
    goal: { atMost: 2 },
    async setup() {
      const { server, ledger, open, teardown } = await startStore()
      const client = server.connect()
      const holds = Array.from({ length: budgetCount }, (_, level) =>
        holdOn(open(`level-${level}`, ALGORITHMS['sliding window']), keyOf(level))
      )
      const used = async () => (await ledger.read(holds[0])).used
      return {
        async us() {
          const before = await used()
          const value = await medianMicros(
            () => ledger.reserve(holds),
            (reservation) => {
              ledger.settle(
                reservation,
                holds.map(() => ACTUAL)
              )
              return used()
            }
          )
          return { value, tokens: (await used()) - before }
        },
        peer: async () => ({
          value: await medianMicros(
            () => client.ping(),
            () => client.ping()
          ),
          tokens: 0
        }),
        tokens: { us: LATENCY_SAMPLES * ACTUAL, peer: 0 },
        teardown
      }
    }
  })
)

export const cases = [...throughputCases, ...latencyCases]
