// The CPU that `rate_limit` adds to a request. Both sides key on the address and set three headers.
import { RATE_LIMIT, REQUESTS } from '../support/filters.js'
import { compare, CPU, gateway } from '../support/proxy-rig.js'

const LOAD = {
  path: '/',
  tokens: 1,
  countedIn: (head) => REQUESTS - Number(/^x-ratelimit-remaining: (\d+)/m.exec(head)?.[1]),
  pace: { connections: 32, calls: 1000, warmUp: 30_000 }
}

export const cases = [
  {
    name: 'rate_limit on a plain route',
    unit: 'µs added',
    against: '@fastify/rate-limit',
    goal: { atMost: 0.5 },
    rounds: 1,
    runs: 5,
    setup: () =>
      compare(
        LOAD,
        {
          us: gateway('limited', { plain: true, filters: [RATE_LIMIT] }),
          peer: gateway('fastifyRateLimit', { plain: true }),
          baseline: gateway('bare', { plain: true })
        },
        CPU,
        { slices: 12 }
      )
  }
]
