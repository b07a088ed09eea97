// The CPU that `token_rate_limit` adds to a proxied request.
import { tokenLimit } from '../support/filters.js'
import { LOADS, repeatsFor } from '../support/loads.js'
import { compare, CPU, gateway } from '../support/proxy-rig.js'

const GATEWAYS = {
  us: gateway('limited', { filters: [tokenLimit()] }),
  peer: gateway('assembledPeer'),
  baseline: gateway('bare')
}

export const cases = Object.entries(LOADS).map(([name, load]) => ({
  name,
  unit: 'µs added',
  against: 'assembled peer',
  goal: { atMost: 0.5 },
  ...repeatsFor(name),
  setup: () => compare(load(), GATEWAYS, CPU)
}))
