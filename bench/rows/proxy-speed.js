// Throughput and time to the first byte with both filters, against a proxy without them.
import { RATE_LIMIT, tokenLimit } from '../support/filters.js'
import { LOADS, stream } from '../support/loads.js'
import { CALLS_PER_SECOND, compare, FIRST_BYTE, gateway } from '../support/proxy-rig.js'

const GATEWAYS = { us: gateway('limited', { filters: [RATE_LIMIT, tokenLimit()] }), peer: gateway('bare') }
const against = 'bare @fastify/http-proxy'

export const cases = [
  ...Object.entries(LOADS).map(([name, load]) => ({
    name,
    unit: 'calls/s',
    against,
    goal: { atLeast: 0.9 },
    setup: () => compare(load(), GATEWAYS, CALLS_PER_SECOND)
  })),
  {
    // One call at a time, to an upstream that answers at once: a model's own delay would hide ours.
    name: 'first streamed byte',
    unit: 'µs',
    against,
    goal: { atMost: 1.05 },
    setup() {
      const load = { ...stream({ events: 1 }), pace: { connections: 1, calls: 40, warmUp: 5000 } }
      return compare(load, GATEWAYS, FIRST_BYTE)
    }
  }
]
