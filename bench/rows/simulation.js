// How much of a budget each way of reserving serves, and how far past it each lets callers go.
import { simulate } from '../support/simulation.js'
import { WORKLOADS } from '../support/workloads.js'

/** The constants of `adaptive` were chosen on seeds above 100. */
const SEEDS = [1, 2, 3]

const MAX_TOKENS = { rule: { estimation: { strategy: 'max_tokens' } } }
const ADAPTIVE = { rule: { estimation: { strategy: 'adaptive' } } }
const CLAMPING = { rule: { clamp_max_tokens: { min: 256 } } }

const POLICIES = {
  // With no cap in sight the estimate is zero: a call gets in while anything is left.
  'charging afterwards': { ...MAX_TOKENS, hidesCap: true },
  max_tokens: MAX_TOKENS,
  adaptive: ADAPTIVE,
  clamping: CLAMPING
}

const SERVED = (runs) => runs.reduce((total, { served }) => total + served, 0) / runs.length
const worst = (figure) => (runs) => Math.max(...runs.map((run) => run[figure]))

/** Seeded runs give the same figures in every round, so they are made once. */
function simulated(name, workload, figure, policies, more) {
  return {
    name,
    unit: '% of budget',
    rounds: 1,
    ...more,
    async setup() {
      const setup = { tokens: {} }
      for (const [side, policy] of Object.entries(policies)) {
        const runs = await Promise.all(SEEDS.map((seed) => simulate(workload, policy, seed)))
        const sum = (count) => runs.reduce((total, run) => total + run[count], 0)
        setup[side] = () => ({ value: 100 * figure(runs), tokens: sum('counted') })
        setup.tokens[side] = sum('reported')
      }
      return setup
    }
  }
}

export const cases = Object.entries(WORKLOADS).flatMap(([title, workload]) => {
  const of = (name, ...rest) => simulated(`${title}: ${name}`, workload, ...rest)
  const underFive = { goal: { atMost: 5 } }
  return [
    of('served, charging afterwards', SERVED, { us: POLICIES['charging afterwards'] }),
    of(
      'served, adaptive',
      SERVED,
      { us: ADAPTIVE, peer: MAX_TOKENS },
      { against: 'max_tokens', goal: workload.starvesMaxTokens ? { atLeast: 2 } : undefined }
    ),
    of('served, clamping', SERVED, { us: CLAMPING }),
    ...Object.entries(POLICIES).map(([name, us]) =>
      of(`worst overshoot, ${name}`, worst('overshoot'), { us }, us === ADAPTIVE && underFive)
    ),
    of('worst overshoot at admission, adaptive', worst('overshootAtAdmission'), { us: ADAPTIVE }, underFive),
    of(
      'worst overshoot of an output budget, clamping',
      (runs) => Math.max(worst('overshoot')(runs), worst('overshootAtAdmission')(runs)),
      { us: { ...CLAMPING, unit: 'output_tokens' } },
      { goal: { atMost: 0 } }
    )
  ]
})
