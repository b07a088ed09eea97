// Runs a workload against the real token filter and memory ledger, on a clock that jumps from event to event.
// Calls arrive at random, whatever became of earlier ones, and the limiter starts knowing nothing.
import { Registry } from 'prom-client'
import { tsImport } from 'tsx/esm/api'
import { parsedBodyFacts } from '../../dist/lib/api/body-facts.js'
import { describeEndpoint } from '../../dist/lib/api/endpoint.js'
import { readFilter } from '../../dist/lib/config/filter.js'
import { Place } from '../../dist/lib/config/place.js'
import { Engine } from '../../dist/lib/engine/engine.js'
import { NO_IDENTITY } from '../../dist/lib/core/identity.js'
import { seededRandom } from './workloads.js'

const { manualClock } = await tsImport('../../test/support/clock.ts', import.meta.url)

const MINUTE_MS = 60_000
const MINUTES = 30
const FIRST_TOKEN_MS = 800
const PATH = '/v1/messages'
const nothing = () => {}
const log = { trace: nothing, debug: nothing, info: nothing, warn: nothing, error: nothing }

/** A request as a filter sees it. `cap` is the one that the provider gets. */
class SimulatedCall {
  method = 'POST'
  path = PATH
  endpoint = describeEndpoint('POST', PATH)
  headers = {}
  identity = NO_IDENTITY
  model = 'claude-sonnet-4-5'
  namedModel = this.model
  runsModel = true
  hasProxy = true
  hidesUsage = false
  log = log

  constructor({ bytes, cap }, hidesCap) {
    this.cap = cap
    this.body = {
      kind: 'json',
      size: bytes,
      facts: parsedBodyFacts({ model: this.model, max_tokens: hidesCap ? undefined : cap }, bytes),
      prepareOutputCap: (lower) => () => (this.cap = lower)
    }
  }

  inTraceContext = (work) => work()
  attach = (ticket) => (this.ticket = ticket)
  identify() {}
  readBody() {}
  readModel() {}
  askForUsage() {}
  dropClientHeaders() {}
  report() {}
}

/** How an admitted call goes. A stopped stream has reported its input, and its output is judged by its text. */
function outcomeOf({ prompt, output: wanted, tokensPerSecond, cancelsAt }, cap, random) {
  const interrupted = cancelsAt !== undefined
  const output = Math.ceil(Math.min(wanted, cap) * (cancelsAt ?? 1))
  const usage = { ...prompt, output, reasoning: 0 }
  const reading = {
    usage: interrupted ? { ...usage, output: 1 } : usage,
    final: !interrupted,
    generatedTokens: Math.round(output * (0.85 + 0.3 * random()))
  }
  return {
    usage,
    durationMs: FIRST_TOKEN_MS + (output / tokensPerSecond) * 1000,
    ending: { kind: 'answered', succeeded: true, interrupted, reading }
  }
}

/** What the provider really counted, second by second. */
class Timeline {
  seconds = new Float64Array(2 * MINUTES * 60)

  add(tokens, fromMs, durationMs = 1) {
    const first = Math.floor(fromMs / 1000)
    const length = Math.ceil(durationMs / 1000)
    for (let second = first; second < first + length; second++) this.seconds[second] += tokens / length
  }

  busiestMinute() {
    let [inWindow, most] = [0, 0]
    this.seconds.forEach((tokens, second) => {
      inWindow += tokens - (this.seconds[second - 60] ?? 0)
      most = Math.max(most, inWindow)
    })
    return most
  }
}

/**
 * Gives shares of the budget, by the provider's own counts. `overshoot` is that of the busiest minute, with output
 * counted as it is generated. `overshootAtAdmission` counts the whole of a call, however long, in its first second.
 * `counted` and `reported` are the tokens of the calls that ran to their end, by the limiter and by the provider.
 */
export async function simulate(workload, { rule, hidesCap, unit = 'tokens' }, seed) {
  const clock = manualClock()
  const totals = { counted: 0, reported: 0 }
  const tokensOf = (usage) => usage.input + usage.cached_input + usage.cache_write + usage.output
  const onUsage = (record) => (totals.counted += record.source === 'reported' ? tokensOf(record) : 0)
  const engine = new Engine({ log, clock, onUsage, registry: new Registry() })

  const { weights } = workload
  const capacity = unit === 'tokens' ? workload.capacity : workload.outputCapacity
  const budget = { algorithm: 'sliding_window', window: '1m', unit, capacity }
  const place = new Place('simulation')
  const block = { filter: 'token_rate_limit', rules: [{ name: 'all', ...budget, weights, ...rule }] }
  const config = readFilter(block, place, { env: {}, hasHostClient: false })
  place.throwFaults()
  const filter = await engine.filters.add({ config, scope: '/', place })

  const costOf = (usage) =>
    unit === 'tokens'
      ? Object.entries(usage).reduce((cost, [type, count]) => cost + count * (weights[type] ?? 1), 0)
      : usage.output
  // Two sequences, so that every policy meets the same calls.
  const [random, textRandom] = [seededRandom(seed), seededRandom(-seed)]
  const [generated, admitted] = [new Timeline(), new Timeline()]
  while (clock.now() < MINUTES * MINUTE_MS) {
    const asked = workload.nextCall(random)
    const call = new SimulatedCall(asked, hidesCap)
    if (!filter.admit(call)) {
      const { usage, durationMs, ending } = outcomeOf(asked, call.cap, textRandom)
      const [cost, inputCost] = [costOf(usage), costOf({ ...usage, output: 0 })]
      admitted.add(cost, clock.now())
      generated.add(inputCost, clock.now())
      generated.add(cost - inputCost, clock.now(), durationMs)
      if (!ending.interrupted) totals.reported += tokensOf(usage)
      clock.after(durationMs, () => call.ticket.settle(ending))
    }
    clock.advance((-Math.log(random()) * MINUTE_MS) / workload.callsPerMinute)
  }
  clock.advance(MINUTES * MINUTE_MS)
  await engine.close()

  return {
    served: admitted.seconds.reduce((total, tokens) => total + tokens) / (capacity * MINUTES),
    overshoot: Math.max(0, generated.busiestMinute() / capacity - 1),
    overshootAtAdmission: Math.max(0, admitted.busiestMinute() / capacity - 1),
    ...totals
  }
}
