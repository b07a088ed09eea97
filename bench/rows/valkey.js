// Reserve and settle on a local Valkey: throughput, the server's CPU, and the latency of one admission.
import { RateLimiterRedis } from 'rate-limiter-flexible'
import { tsImport } from 'tsx/esm/api'
import { createValkeyLedger } from '../../dist/lib/ledger/valkey/valkey-ledger.js'
import { throughput } from '../support/measure.js'
import { ACTUAL, ALGORITHMS, keyOf, steadySide, WINDOW_MS } from '../support/memory-limiters.js'

const ESTIMATE = 500
const CAPACITY = 2_000_000_000
const IN_FLIGHT = 128
const CALLS = 60_000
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

async function inParallel(inFlight, calls, serveOne) {
  let next = 0
  const worker = async () => {
    while (next < calls) await serveOne(next++)
  }
  await Promise.all(Array.from({ length: inFlight }, worker))
}

function ourLimiter({ ledger, open }, algorithm, inFlight) {
  const budget = open('bench', algorithm)
  const usedBy = async (key) => Math.ceil((await ledger.read(holdOn(budget, key))).used)
  return {
    usedBy,
    async serve(calls, keyAt) {
      await inParallel(inFlight, calls, async (call) =>
        ledger.settle(await ledger.reserve([holdOn(budget, keyAt(call))]), [ACTUAL])
      )
      // A read comes after every settlement, so they are all inside the measured time.
      await usedBy(keyAt(0))
    }
  }
}

/** As with us, no request waits for its settlement. */
function peerLimiter({ server }, inFlight) {
  const storeClient = server.connect({ enableAutoPipelining: true })
  const limiter = new RateLimiterRedis({ storeClient, points: CAPACITY, duration: WINDOW_MS / 1000 })
  return {
    usedBy: async (key) => (await limiter.get(key))?.consumedPoints ?? 0,
    async serve(calls, keyAt) {
      let lastReward
      await inParallel(inFlight, calls, async (call) => {
        await limiter.consume(keyAt(call), ESTIMATE)
        lastReward = limiter.reward(keyAt(call), ESTIMATE - ACTUAL)
      })
      await lastReward
    }
  }
}

async function bothSides({ algorithm, keyCount, inFlight, calls }, measureOn) {
  const store = await startStore()
  const load = { keyCount, calls, measure: measureOn(store.server) }
  return {
    us: await steadySide(ourLimiter(store, algorithm, inFlight), load),
    peer: await steadySide(peerLimiter(store, inFlight), load),
    tokens: calls * ACTUAL,
    teardown: store.teardown
  }
}

const LOADS = [1, 10_000].flatMap((keyCount) =>
  Object.entries(ALGORITHMS).map(([name, algorithm]) => ({
    name: `${name}, ${keyCount === 1 ? 'one hot key' : '10,000 keys'}`,
    algorithm,
    keyCount,
    inFlight: IN_FLIGHT,
    calls: CALLS
  }))
)

const throughputCases = LOADS.map((load) => ({
  name: load.name,
  unit: 'calls/s',
  against: 'RateLimiterRedis',
  rounds: 3,
  goal: { atLeast: load.keyCount === 1 ? 4 : 2 },
  setup: () => bothSides(load, () => throughput)
}))

/** Measures microseconds of the server's CPU for each call, which says how many calls one shard carries. */
function serverMicrosEach(server) {
  const client = server.connect()
  async function micros() {
    const times = (await client.info('cpu')).matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)
    return [...times].reduce((total, [, seconds]) => total + seconds * 1e6, 0)
  }
  return async (count, work) => {
    const before = await micros()
    await work()
    return { value: ((await micros()) - before) / count }
  }
}

const oneAtATime = {
  name: 'sliding window, one in flight',
  algorithm: ALGORITHMS['sliding window'],
  keyCount: 100,
  inFlight: 1,
  calls: 3000
}

const serverCpuCases = [...LOADS.map((load) => ({ ...load, calls: 20_000 })), oneAtATime].map((load) => ({
  name: `server CPU, ${load.name}`,
  unit: 'µs/call',
  against: 'RateLimiterRedis',
  rounds: 3,
  setup: () => bothSides(load, serverMicrosEach)
}))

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

export const cases = [...throughputCases, ...latencyCases, ...serverCpuCases]
