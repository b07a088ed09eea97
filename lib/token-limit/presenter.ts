import { NANOS_PER_DOLLAR } from '../config/budget.js'
import {
  LONGEST_RETRY_SECONDS,
  STORE_FAILURE,
  type Call,
  type Presenter,
  type Rejection
} from '../core/call.js'
import type { Denial, Hold, Standing, Unit } from '../ledger/ledger.js'
import type { RuleBudget } from './rule.js'

/** Most of a hold comes back, and soon, so there is no need to wait for the window. */
const HOLDS_RETRY_SECONDS = 2

const UNIT_NAMES: Readonly<Record<Unit, string>> = {
  tokens: 'tokens',
  input_tokens: 'input tokens',
  output_tokens: 'output tokens',
  requests: 'requests',
  usd: 'US dollars'
}

/** The headers and rejections of `token_rate_limit`. */
export function budgetPresenter(ruleName: string, budgets: readonly RuleBudget[]): Presenter {
  return {
    allow: (call, holds, { standings }) => reportAll(call, holds, standings),
    reject(call, holds, denial) {
      const { holdIndex } = denial.refusal
      const hold = holds[holdIndex]!
      const { scope, config } = budgets.find(({ budget }) => budget === hold.budget)!
      const named = scope === 'level' ? `the ${config.name} budget` : `the budget "${config.name}"`
      const owner = `${budgets.length > 1 ? named : 'the budget'} of rule "${ruleName}"`
      const rejection = explain(owner, hold, denial)

      reportAll(call, holds, denial.standings)
      report(call, hold, denial.standings[holdIndex]!, rejection.retryAfterSeconds)
      return rejection
    },
    storeFailure: () => STORE_FAILURE
  }
}

function explain(owner: string, hold: Hold, { refusal, standings }: Denial): Rejection {
  const { reason, waitMs, onlyHolds, holdIndex } = refusal
  const { capacity, remaining, resetMs } = standings[holdIndex]!
  const { unit, algorithm } = hold.budget.spec
  const figure = (amount: number): string => formatAmount(amount, unit)
  const needed = `${figure(Math.max(1, hold.amount))} ${UNIT_NAMES[unit]}`

  if (waitMs === Infinity) {
    return {
      status: 429,
      message: `This request needs ${needed}, more than the ${figure(capacity)} in ${owner}, so it can never fit. Shorten the prompt or lower its output cap.`,
      retryAfterSeconds: Math.max(1, Math.ceil(resetMs / 1000)),
      isFinal: true
    }
  }
  // Round up: a client that waits exactly this long must be let in.
  const retryAfterSeconds = Math.min(
    Math.max(1, Math.ceil(waitMs / 1000)),
    onlyHolds ? HOLDS_RETRY_SECONDS : Infinity
  )
  // A window of a minute can take a second longer to clear, and is still worth waiting for.
  const isShortWindow =
    algorithm.kind === 'sliding_window' && algorithm.windowMs <= LONGEST_RETRY_SECONDS * 1000
  const isFinal = retryAfterSeconds > LONGEST_RETRY_SECONDS && !isShortWindow
  let cause = `This request needs ${needed}, and ${owner} has ${figure(remaining)} of ${figure(capacity)} left.`
  if (reason === 'key_capacity') cause = `There is no room for another caller in ${owner}.`
  else if (reason === 'reservation_capacity' || algorithm.kind === 'concurrency') {
    cause = `Too many calls are in progress in ${owner}.`
  } else if (remaining >= Math.max(1, hold.amount)) cause = `Earlier requests are waiting for ${owner}.`
  const advice = isFinal
    ? `The quota is used up: it will not fit for ${retryAfterSeconds} s, so do not retry now.`
    : `Try again in ${retryAfterSeconds} s.`
  return { status: 429, message: `${cause} ${advice}`, retryAfterSeconds, isFinal }
}

function reportAll(call: Call, holds: readonly Hold[], standings: readonly Standing[]): void {
  for (let index = 0; index < holds.length; index++) report(call, holds[index]!, standings[index]!, undefined)
}

/** With `retryAfterSeconds` this is the budget that refused, which outranks all others. */
function report(call: Call, hold: Hold, standing: Standing, retryAfterSeconds: number | undefined): void {
  const { unit, algorithm } = hold.budget.spec
  if (algorithm.kind === 'concurrency') return
  const limit = formatAmount(standing.capacity, unit)
  const remaining = formatAmount(standing.remaining, unit)
  const reset = String(retryAfterSeconds ?? Math.ceil(standing.resetMs / 1000))
  const rank = retryAfterSeconds === undefined ? standing.remaining : -Infinity
  if (unit === 'usd') {
    call.report(unit, rank, {
      'x-ratelimit-limit-usd': limit,
      'x-ratelimit-remaining-usd': remaining,
      'x-ratelimit-reset-usd': reset
    })
  } else if (unit === 'requests') {
    call.report(unit, rank, {
      'x-ratelimit-limit-requests': limit,
      'x-ratelimit-remaining-requests': remaining,
      'x-ratelimit-reset-requests': reset
    })
  } else {
    call.report('tokens', rank, {
      'x-ratelimit-limit-tokens': limit,
      'x-ratelimit-remaining-tokens': remaining,
      'x-ratelimit-reset-tokens': reset
    })
  }
}

/** A ledger amount as users count it. Debt shows as zero. */
export function formatAmount(amount: number, unit: Unit): string {
  const whole = Math.max(0, Math.floor(amount))
  return unit === 'usd' ? (whole / NANOS_PER_DOLLAR).toFixed(9).replace(/\.?0+$/, '') : String(whole)
}
