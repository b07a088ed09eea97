// The ledger's rules, written to be plainly right rather than fast: it forgets nothing, adds everything up
// each time, and finds a wait by trying times.
import { periodAround } from '../../lib/ledger/calendar.js'

const sum = (items) => items.reduce((total, { amount }) => total + amount, 0)
const isSlots = ({ budget }) => budget.spec.algorithm.kind === 'concurrency'

/** `counted(book, now, at)` is what would count at `at` if nothing happened after `now`. */
const ARITHMETIC = {
  sliding_window({ windowMs }) {
    const width = Math.ceil(windowMs / 60)
    const counts = (takenAt, at) => at < (Math.floor(takenAt / width) + 1) * width + windowMs
    return {
      counted: (book, now, at) =>
        sum(book.usage.filter(({ time }) => counts(time, at))) + (counts(now, at) ? sum(book.open) : 0),
      settle(book, { time, amount }, actual, now) {
        const backdated = counts(time, now) ? Math.min(amount, actual) : 0
        book.usage.push({ time, amount: backdated }, { time: now, amount: actual - backdated })
      }
    }
  },
  token_bucket: ({ refillPerSecond }) => ({
    counted(book, _now, at) {
      let owed = 0
      let since = 0
      for (const { time, amount } of [...book.usage, { time: at, amount: 0 }]) {
        owed = Math.max(0, Math.max(0, owed - ((time - since) * refillPerSecond) / 1000) + amount)
        since = time
      }
      return owed
    },
    take: (book, hold) => book.usage.push(hold),
    settle: (book, { amount }, actual, now) => book.usage.push({ time: now, amount: actual - amount }),
    afterReset: (book) => sum(book.open)
  }),
  calendar({ period, timeZone }) {
    const within = (items, at) => items.filter(({ time }) => at < periodAround(period, timeZone, time).endMs)
    return {
      counted: (book, _now, at) => sum(within([...book.usage, ...book.open], at)),
      held: (book, now) => sum(within(book.open, now)),
      settle(book, { time, amount }, actual, now) {
        book.usage.push(
          { time, amount: Math.min(amount, actual) },
          { time: now, amount: Math.max(0, actual - amount) }
        )
      }
    }
  },
  concurrency: () => ({ counted: (book) => sum(book.open), settle() {} })
}

export function referenceLedger(clock) {
  const now = () => clock.wallNow()

  function bookOf({ budget, key }) {
    if (!budget.books.has(key)) budget.books.set(key, { usage: [], open: [] })
    return budget.books.get(key)
  }

  const counted = (account, at = now()) => account.budget.arithmetic.counted(bookOf(account), now(), at)
  const isLive = (account) => counted(account) > 0 || bookOf(account).open.length > 0

  function msUntil(account, level) {
    let [low, high] = [0, 2 ** 26]
    while (low < high) {
      const middle = Math.floor((low + high) / 2)
      if (counted(account, now() + middle) <= level) high = middle
      else low = middle + 1
    }
    return low
  }

  function read(account) {
    const book = bookOf(account)
    const override = book.override?.until > now() ? book.override : undefined
    const capacity = override?.capacity ?? account.capacity
    const held = account.budget.arithmetic.held?.(book, now()) ?? sum(book.open)
    return {
      capacity,
      remaining: capacity - counted(account),
      resetMs: isSlots(account) ? 0 : msUntil(account, 0),
      used: Math.max(0, counted(account) - held),
      held,
      override: override && { capacity, expiresInMs: override.until - now() }
    }
  }

  function refusalOf(hold, staysOpen) {
    const { budget } = hold
    const { capacity, remaining, used } = read(hold)
    const needed = Math.max(hold.amount, 1)
    if (needed > remaining) {
      const waitMs = needed > capacity ? Infinity : isSlots(hold) ? 1000 : msUntil(hold, capacity - needed)
      return { reason: 'budget_exhausted', waitMs, onlyHolds: used + needed <= capacity }
    }
    const liveKeys = [...budget.books.keys()].filter((key) => isLive({ budget, key }))
    if (!isLive(hold) && liveKeys.length >= budget.spec.maxKeys) {
      return { reason: 'key_capacity', waitMs: 1000, onlyHolds: false }
    }
    if (
      staysOpen &&
      [...budget.books.values()].flatMap(({ open }) => open).length >= budget.spec.maxReservations
    ) {
      return { reason: 'reservation_capacity', waitMs: 1000, onlyHolds: true }
    }
  }

  function take(account, amount) {
    const taken = { time: now(), amount }
    bookOf(account).open.push(taken)
    account.budget.arithmetic.take?.(bookOf(account), taken)
    return taken
  }

  function end(account, taken, actual) {
    const book = bookOf(account)
    if (!book.open.includes(taken)) return
    book.open = book.open.filter((other) => other !== taken)
    account.budget.arithmetic.settle(book, taken, actual, now())
  }

  function decide(holds, staysOpen) {
    const refusals = holds
      .map((hold, holdIndex) => ({ holdIndex, ...refusalOf(hold, staysOpen) }))
      .filter(({ reason }) => reason)
    const denials = refusals.filter(({ holdIndex, reason }) => {
      const { enforcement } = holds[holdIndex]
      return enforcement === 'hard' || (enforcement === 'soft' && reason !== 'budget_exhausted')
    })
    const admitted = denials.length === 0
    const told = admitted ? refusals : denials
    const [longest] = told.toSorted((a, b) => (a.waitMs > b.waitMs ? -1 : a.waitMs < b.waitMs ? 1 : 0))
    const taken = holds.map(
      (hold) => admitted && (hold.enforcement === 'hard' || !longest) && take(hold, hold.amount)
    )
    if (!staysOpen) holds.forEach((hold, i) => end(hold, taken[i], hold.amount))
    const standings = holds
      .map(read)
      .map(({ capacity, remaining, resetMs }) => ({ capacity, remaining, resetMs }))
    const refusal = longest && { ...longest, onlyHolds: told.every(({ onlyHolds }) => onlyHolds) }
    return { admitted, standings, refusal, holds, taken }
  }

  return {
    read,
    open: (spec) => ({ spec, books: new Map(), arithmetic: ARITHMETIC[spec.algorithm.kind](spec.algorithm) }),
    reserve: (holds) => decide(holds, true),
    charge: (holds) => decide(holds, false),
    unheld: (holds) => ({ holds }),
    settle(reservation, amounts) {
      reservation.taken ??= reservation.holds.map((hold) => take(hold, 0))
      reservation.holds.forEach((hold, i) => end(hold, reservation.taken[i], amounts[i]))
    },
    freeSlots({ holds, taken }) {
      holds.forEach((hold, i) => isSlots(hold) && end(hold, taken?.[i], 0))
    },
    setUsage(account, used) {
      const book = bookOf(account)
      book.usage = [{ time: now(), amount: used + (account.budget.arithmetic.afterReset?.(book) ?? 0) }]
    },
    setOverride(account, override) {
      bookOf(account).override = override && { capacity: override.capacity, until: now() + override.ttlMs }
    }
  }
}
