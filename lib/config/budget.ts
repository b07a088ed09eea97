import type { budget } from '../../schemas/budget.js'
import type { Checked } from '../../schemas/types.js'
import type { Algorithm, Unit } from '../ledger/ledger.js'
import { DAY_MS, toMilliseconds } from './duration.js'
import { readKey, type KeyPart } from './key.js'
import type { Place } from './place.js'

/** Money is counted in billionths of a dollar, so that sums are exact. */
export const NANOS_PER_DOLLAR = 1e9

export interface CapacityTable {
  readonly attribute: string
  readonly values: ReadonlyMap<string, number>
  readonly fallback: number | undefined
}

/** Amounts are in the ledger's integers. */
export interface BudgetConfig {
  readonly name: string
  readonly unit: Unit
  readonly algorithm: Algorithm
  readonly capacity: number | CapacityTable
  readonly key: readonly KeyPart[]
  readonly leaseMs: number
}

type Budget = Checked<typeof budget>
export type BudgetFields = Omit<Budget, 'name' | 'key'>

const ALGORITHM_FIELDS = {
  sliding_window: ['window'],
  token_bucket: ['refill_rate'],
  calendar: ['period', 'timezone'],
  concurrency: []
} as const

const LONGEST_REFILL_SECONDS = 1e9
const LONGEST_WINDOW_DAYS = 3660

export function ledgerScale(unit: Unit): number {
  return unit === 'usd' ? NANOS_PER_DOLLAR : 1
}

function capacitiesOf({ capacity }: Pick<BudgetConfig, 'capacity'>): number[] {
  if (typeof capacity === 'number') return [capacity]
  return [...capacity.values.values(), ...(capacity.fallback === undefined ? [] : [capacity.fallback])]
}

export function largestCapacity(budget: Pick<BudgetConfig, 'capacity'>): number {
  return capacitiesOf(budget).reduce((largest, capacity) => Math.max(largest, capacity), 0)
}

export function readBudgets(
  budgets: Budget[],
  inherited: Pick<BudgetConfig, 'key' | 'leaseMs'>,
  place: Place
): BudgetConfig[] {
  place.refuseRepeats(
    budgets.map(({ name }) => name),
    'name'
  )
  return budgets.map((written, index) => {
    const key = written.key === undefined ? inherited.key : readKey(written.key, place.at(index, 'key'))
    return readBudget(written, { name: written.name, key, leaseMs: inherited.leaseMs }, place.at(index))
  })
}

export function readBudget(
  written: BudgetFields,
  identity: Pick<BudgetConfig, 'name' | 'key' | 'leaseMs'>,
  place: Place
): BudgetConfig {
  const countsSlots = written.algorithm === 'concurrency'
  const unit = written.unit ?? (countsSlots ? 'requests' : 'tokens')
  if (countsSlots && unit !== 'requests') {
    place.at('unit').fault(`got "${unit}"; concurrency counts requests, so remove it`)
  }
  const capacity = readCapacity(written.capacity, unit, place.at('capacity'))
  const algorithm = readAlgorithm(written, unit, place)
  if (
    algorithm.kind === 'token_bucket' &&
    largestCapacity({ capacity }) / algorithm.refillPerSecond > LONGEST_REFILL_SECONDS
  ) {
    place
      .at('refill_rate')
      .fault(`got ${written.refill_rate}; capacity / refill_rate may be at most 1e9 seconds`)
  }
  return { ...identity, unit, algorithm, capacity }
}

/** Converts an amount as written to the ledger's integers. */
export function readAmount(amount: number, unit: Unit, place: Place): number {
  const scaled = unit === 'usd' ? Math.round(amount * NANOS_PER_DOLLAR) : amount
  if (scaled > 2 ** 53) {
    const limit = Math.floor(2 ** 53 / ledgerScale(unit))
    place.fault(`got ${amount}; at most ${limit} ${unit} can be counted exactly`)
  } else if (!Number.isInteger(scaled) || scaled < 1) {
    place.fault(
      `got ${amount}; expected ${unit === 'usd' ? 'at least 0.000000001' : `a whole number of ${unit}`}`
    )
  }
  return Math.min(scaled, Number.MAX_SAFE_INTEGER)
}

function readCapacity(written: Budget['capacity'], unit: Unit, place: Place): BudgetConfig['capacity'] {
  if (typeof written === 'number') return readAmount(written, unit, place)
  const values = Object.entries(written.values).map(
    ([value, amount]) => [value, readAmount(amount, unit, place.at('values', value))] as const
  )
  if (values.length === 0) place.at('values').fault('is empty; expected a capacity for at least one value')
  return {
    attribute: written.by,
    values: new Map(values),
    fallback:
      written.default === undefined ? undefined : readAmount(written.default, unit, place.at('default'))
  }
}

function readAlgorithm(written: BudgetFields, unit: Unit, place: Place): Algorithm {
  const kind = written.algorithm
  for (const [owner, fields] of Object.entries(ALGORITHM_FIELDS)) {
    if (owner !== kind) place.refuse(written, fields, `belongs to ${owner}, not ${kind}; remove it`)
  }
  const [needed] = ALGORITHM_FIELDS[kind]
  if (needed && written[needed] === undefined) place.at(needed).fault(`is required with algorithm ${kind}`)

  switch (kind) {
    case 'sliding_window': {
      const windowMs = toMilliseconds(written.window ?? '1s')
      if (windowMs > LONGEST_WINDOW_DAYS * DAY_MS) {
        place.at('window').fault(`got "${written.window}"; expected at most ${LONGEST_WINDOW_DAYS}d`)
      }
      return { kind, windowMs }
    }
    case 'token_bucket':
      return { kind, refillPerSecond: (written.refill_rate ?? Infinity) * ledgerScale(unit) }
    case 'calendar':
      return { kind, period: written.period ?? 'day', timeZone: readTimeZone(written.timezone, place) }
    case 'concurrency':
      return { kind }
  }
}

function readTimeZone(timeZone: string | undefined, place: Place): string {
  if (timeZone === undefined) return 'UTC'
  try {
    const canonical = new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone
    // Intl also knows names, such as SystemV/EST5, that Temporal cannot work out periods in.
    return Temporal.Now.zonedDateTimeISO(canonical).timeZoneId
  } catch {
    place
      .at('timezone')
      .fault(`got ${JSON.stringify(timeZone)}; expected an IANA time zone, such as Europe/Berlin`)
    return 'UTC'
  }
}
