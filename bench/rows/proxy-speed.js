// Throughput and time to the first byte with both filters, against a proxy without them.
import { RATE_LIMIT, tokenLimit } from '../support/filters.js'
import { repeatsFor, stream, THROUGHPUT_LOADS } from '../support/loads.js'
import { CALLS_PER_SECOND, compare, FIRST_BYTE, gateway } from '../support/proxy-rig.js'

const GATEWAYS = { us: gateway('limited', { filters: [RATE_LIMIT, tokenLimit()] }), peer: gateway('bare') }
const against = 'bare @fastify/http-proxy'

const UPSTREAM_MS = 5

const oneAtATime = (calls, warmUp) => ({ ...stream({ events: 1 }), pace: { connections: 1, calls, warmUp } })

function firstByteCase(name, load) {
  return {
    name,
    unit: 'µs',
    against,
    goal: { atMost: 1.05 },
    rounds: 3,
    setup: () => compare(load(), GATEWAYS, FIRST_BYTE)
  }
}

export const cases = [
  ...Object.entries(THROUGHPUT_LOADS).map(([name, load]) => ({
    name,
    unit: 'calls/s',
    against,
    goal: { atLeast: 0.9 },
    ...repeatsFor(name),
    setup: () => compare(load(), GATEWAYS, CALLS_PER_SECOND)
  })),
  // A model's own delay hides ours, so the first case has none. The second is still far quicker than a model.
  firstByteCase('first streamed byte, upstream answers at once', () => oneAtATime(40, 5000)),
  firstByteCase(`first streamed byte, upstream takes ${UPSTREAM_MS} ms`, () => ({
    ...oneAtATime(8, 20),
    delayMs: UPSTREAM_MS,
    lighter: oneAtATime(0, 5000)
  }))
]
