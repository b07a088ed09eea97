import type { Clock } from '../../clock.js'
import type {
  Account,
  AccountState,
  Admission,
  Algorithm,
  Budget,
  BudgetSpec,
  Denial,
  Grant,
  Hold,
  Ledger,
  Refusal,
  Reservation,
  Standing
} from '../ledger.js'
import { decidingRefusal, denies } from '../refusals.js'
import { CalendarPeriod } from './calendar-period.js'
import { Concurrency } from './concurrency.js'
import type { Counter } from './counter.js'
import { MemoryBudget, type Claim } from './memory-budget.js'
import { SlidingWindow } from './sliding-window.js'
import { TokenBucket } from './token-bucket.js'

interface MemoryReservation extends Reservation {
  /** One for each hold, or `unheld` until a reservation that holds nothing is settled. */
  claims: readonly Claim[] | 'unheld'
}

/** Budgets in this process. It answers at once, and has no leases: a hold is open until it is settled. */
export class MemoryLedger implements Ledger {
  readonly backend = 'memory'
  private readonly budgets = new Map<string, MemoryBudget>()
  private readonly epochMs: number

  constructor(private readonly clock: Clock) {
    this.epochMs = Math.round(clock.wallNow() - clock.now())
  }

  open(spec: BudgetSpec): Budget {
    const identity = `${spec.algorithm.kind} ${spec.unit} ${spec.id}`
    let budget = this.budgets.get(identity)
    if (budget) budget.reopen(spec)
    else {
      budget = new MemoryBudget(spec, this.counterFor(spec.algorithm), this.clock)
      this.budgets.set(identity, budget)
    }
    return budget
  }

  reserve(holds: readonly Hold[]): Admission {
    return this.decide(holds, true)
  }

  charge(holds: readonly Hold[]): Denial | Grant {
    return this.decide(holds, false)
  }

  unheld(holds: readonly Hold[]): Reservation {
    const reservation: MemoryReservation = { holds, claims: 'unheld' }
    return reservation
  }

  settle(reservation: Reservation, amounts: readonly number[]): void {
    const own = reservation as MemoryReservation
    const { claims } = own
    const now = this.clock.now()
    if (claims === 'unheld') return settleUnheld(own, amounts, now)
    let isWatched = false
    for (let i = 0; i < claims.length; i++) {
      const claim = claims[i]!
      if (!claim.isOpen) continue
      claim.budget.settle(claim, amounts[i]!, now)
      isWatched ||= claim.budget.isWatched
    }
    // Only now, because a watcher may reserve at once and must see the whole settlement.
    if (isWatched) announceRoom(claims)
  }

  freeSlots(reservation: Reservation): void {
    const { claims } = reservation as MemoryReservation
    if (claims === 'unheld') return
    const slots = claims.filter((claim) => claim.isOpen && claim.budget.isConcurrency)
    for (const slot of slots) slot.budget.settle(slot, 0, this.clock.now())
    announceRoom(slots)
  }

  watch(account: Account, onRoom: () => void): () => void {
    return budgetOf(account).watch(account.key, onRoom)
  }

  read(account: Account): AccountState {
    return budgetOf(account).read(account, this.clock.now())
  }

  setUsage(account: Account, used: number): void {
    budgetOf(account).setUsage(account.key, used, this.clock.now())
  }

  setOverride(account: Account, override: { capacity: number; ttlMs: number } | undefined): void {
    const { capacity, ttlMs } = override ?? { capacity: account.capacity, ttlMs: 0 }
    budgetOf(account).setOverride(account.key, capacity, this.clock.now() + ttlMs)
  }

  close(): Promise<void> {
    for (const budget of this.budgets.values()) budget.close()
    return Promise.resolve()
  }

  private decide(holds: readonly Hold[], staysOpen: boolean): Denial | (Grant & MemoryReservation) {
    const now = this.clock.now()
    const claims = new Array<Claim>(holds.length)
    let isRefused = false
    for (let i = 0; i < holds.length; i++) {
      const hold = holds[i]!
      const claim = budgetOf(hold).claim(hold, staysOpen, now)
      claims[i] = claim
      isRefused ||= claim.refused !== undefined
    }

    const refusal = isRefused ? decidingRefusal(holds, refusalsOf(claims, now)) : undefined
    if (refusal && denies(holds, refusal)) return denial(claims, refusal, now)

    const standings = new Array<Standing>(claims.length)
    for (let i = 0; i < claims.length; i++) {
      const claim = claims[i]!
      if (!isRefused || holds[i]!.enforcement === 'hard') {
        if (staysOpen) claim.budget.hold(claim, now)
        else claim.budget.charge(claim, now)
      }
      standings[i] = claim.budget.standing(claim, now)
    }
    return { admitted: true, standings, refusal, holds, claims }
  }

  private counterFor({ kind }: Algorithm): Counter {
    switch (kind) {
      case 'sliding_window':
        return new SlidingWindow(this.epochMs)
      case 'token_bucket':
        return new TokenBucket()
      case 'calendar':
        return new CalendarPeriod(this.clock)
      case 'concurrency':
        return new Concurrency()
    }
  }
}

function budgetOf(account: Account): MemoryBudget {
  return account.budget as MemoryBudget
}

function refusalsOf(claims: readonly Claim[], now: number): Refusal[] {
  const refusals: Refusal[] = []
  claims.forEach(
    (claim, i) => claim.refused && refusals.push(claim.budget.refusal(claim, claim.refused, i, now))
  )
  return refusals
}

function denial(claims: readonly Claim[], refusal: Refusal, now: number): Denial {
  return { admitted: false, standings: claims.map((claim) => claim.budget.standing(claim, now)), refusal }
}

function settleUnheld(reservation: MemoryReservation, amounts: readonly number[], now: number): void {
  reservation.claims = []
  reservation.holds.forEach((hold, i) => budgetOf(hold).chargeUnheld(hold.key, amounts[i]!, now))
}

function announceRoom(claims: readonly Claim[]): void {
  for (const { budget, row } of claims) budget.announceRoom(row.key)
}
