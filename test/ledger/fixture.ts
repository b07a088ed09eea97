export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

export const slidingWindow = (windowMs = MINUTE) => ({ kind: 'sliding_window', windowMs })
export const tokenBucket = (refillPerSecond = 10) => ({ kind: 'token_bucket', refillPerSecond })
export const calendar = (period = 'day', timeZone = 'UTC') => ({ kind: 'calendar', period, timeZone })
export const concurrency = () => ({ kind: 'concurrency' })

/** The algorithms that keep usage. At these settings, two days empty any of them. */
export const METERED = [slidingWindow(), tokenBucket(), calendar()]
export const ALGORITHMS = [...METERED, concurrency()]

/** The lease outlasts any jump of the clock that a test makes with a hold open. */
export const specOf = (id, algorithm, more = {}) => ({
  id,
  unit: 'tokens',
  algorithm,
  maxKeys: 100_000,
  maxReservations: 100_000,
  leaseMs: 400 * DAY,
  ...more
})

export const hold = (account, amount, enforcement = 'hard') => ({ ...account, amount, enforcement })

let budgetsOpened = 0

/** Shorthands over a ledger. They take the clock to start on a whole hour, as the manual clock does. */
export function fixture({ ledger, clock }) {
  const reserve = async (account, amount) => ledger.reserve([hold(account, amount)])

  /** Reads afterwards, so that a shared store has applied the settlement before the clock moves on. */
  async function settle(reservation, ...amounts) {
    ledger.settle(reservation, amounts)
    await Promise.all(reservation.holds.map((account) => ledger.read(account)))
  }

  return {
    ledger,
    clock,
    reserve,
    settle,
    /** An account of a new budget. */
    open: (algorithm, { capacity = 100, ...spec } = {}) => ({
      budget: ledger.open(specOf(`budget-${++budgetsOpened}`, algorithm, spec)),
      key: 'ada',
      capacity
    }),
    reopen: (account, changes) => ({
      ...account,
      budget: ledger.open({ ...account.budget.spec, ...changes })
    }),
    charge: async (account, amount) => ledger.charge([hold(account, amount)]),
    spend: async (account, estimate, actual = estimate) => settle(await reserve(account, estimate), actual),
    remaining: async (account) => (await ledger.read(account)).remaining,
    async usedAndHeld(account) {
      const { used, held } = await ledger.read(account)
      return [used, held]
    },
    advanceTo: (isoTime) => clock.advance(Date.parse(isoTime) - clock.wallNow())
  }
}
