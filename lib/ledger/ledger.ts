/** The one interface between the limiters and their storage. Amounts are safe integers. */

/** `usd` is counted in billionths of a dollar. */
export type Unit = 'tokens' | 'input_tokens' | 'output_tokens' | 'requests' | 'usd'

export type Period = 'second' | 'minute' | 'hour' | 'day' | 'week' | 'month' | 'year'

export type Algorithm =
  | { readonly kind: 'sliding_window'; readonly windowMs: number }
  | { readonly kind: 'token_bucket'; readonly refillPerSecond: number }
  | { readonly kind: 'calendar'; readonly period: Period; readonly timeZone: string }
  /** What a hold takes comes back whole when it ends, whatever amount is settled. */
  | { readonly kind: 'concurrency' }

export interface BudgetSpec {
  /** With the algorithm's kind and the unit, the budget's identity: all else may change and keep its usage. */
  readonly id: string
  readonly unit: Unit
  readonly algorithm: Algorithm
  /** How many keys may have usage or a hold at once. */
  readonly maxKeys: number
  /** How many reservations may be open at once. */
  readonly maxReservations: number
  /** How long a shared store keeps a hold open after its replica last vouched for it. */
  readonly leaseMs: number
}

/** A budget as its ledger knows it. The figures are those that this replica last saw. */
export interface Budget {
  readonly spec: BudgetSpec
  readonly activeKeys: number
  readonly openReservations: number
}

/** One key's share of a budget. */
export interface Account {
  readonly budget: Budget
  /** At most 256 characters. May hold a raw identity, so a shared store keeps only its hash. */
  readonly key: string
  /** The configured capacity for this key. An override replaces it. */
  readonly capacity: number
}

/**
 * A `hard` hold that is refused denies the request. The other holds of a request are taken together or
 * waived together: `soft` ones when a budget is exhausted (a cap still denies), `shadow` ones on any refusal.
 */
export type Enforcement = 'hard' | 'soft' | 'shadow'

export interface Hold extends Account {
  /** Fits when it is at most what remains. Zero fits only while at least 1 remains. */
  readonly amount: number
  readonly enforcement: Enforcement
}

/** Where an account stands once the decision has been applied. */
export interface Standing {
  /** The capacity in force, override included. */
  readonly capacity: number
  /** Negative in debt. Only a token bucket's has a fraction. */
  readonly remaining: number
  /** Until the whole capacity is back, if nothing more is taken. Zero for concurrency. */
  readonly resetMs: number
}

export type RefusalReason = 'budget_exhausted' | 'key_capacity' | 'reservation_capacity'

/** Of several refused holds, the one with the longest wait; the first of those on a tie. */
export interface Refusal {
  readonly holdIndex: number
  readonly reason: RefusalReason
  /**
   * Until time alone makes room, were every open hold to stay charged as it is. Infinity when the amount
   * is above the capacity. Where time cannot tell (concurrency and the caps), one second.
   */
  readonly waitMs: number
  /** Every refused hold would fit if the open holds came back, so a settlement may make room sooner. */
  readonly onlyHolds: boolean
}

/** Holds that are waiting to be settled. Only the ledger that made it looks inside. */
export interface Reservation {
  readonly holds: readonly Hold[]
}

/** `standings` has an entry for each hold, in order. */
export interface Denial {
  readonly admitted: false
  readonly standings: readonly Standing[]
  readonly refusal: Refusal
}

export interface Grant {
  readonly admitted: true
  readonly standings: readonly Standing[]
  /** Set when the `soft` or `shadow` holds were waived: they hold nothing and settle to nothing. */
  readonly refusal: Refusal | undefined
}

export type Admission = Denial | (Grant & Reservation)

/** A usage record that a shared store appends to a stream, atomically with the settlement. */
export interface StreamEntry {
  readonly stream: string
  readonly maxLength: number
  readonly fields: Readonly<Record<string, string>>
}

export interface AccountState extends Standing {
  /** Settled usage that still counts. */
  readonly used: number
  /** What open holds take. */
  readonly held: number
  readonly override: { readonly capacity: number; readonly expiresInMs: number } | undefined
}

export type LedgerFault = 'unavailable' | 'invalid_response' | 'configuration_mismatch'

/** The store failed. A denial is a result, never an error. The message holds no credential. */
export class LedgerError extends Error {
  override readonly name = 'LedgerError'

  constructor(
    readonly fault: LedgerFault,
    message: string,
    /** The command was sent, so it may have run. */
    readonly unconfirmed = false
  ) {
    super(message)
  }
}

/** What a shared store learns after the call that caused it has returned. */
export interface BudgetEvents {
  /** The lease of a hold ran out, so its estimate stays charged. */
  orphaned(count: number): void
  /** The store confirmed a settlement. */
  settled(): void
  /** A settlement was dropped, so its estimate stays charged. */
  settlementLost(phase: 'enqueue_reconcile' | 'reconciliation', fault: LedgerFault): void
}

/** The memory ledger answers at once; a shared one returns a promise, which rejects with a `LedgerError`. */
export type Answer<T> = T | Promise<T>

export interface Ledger {
  readonly backend: 'memory' | 'valkey'

  /** Opening an identity again, as a reload does, keeps its usage and open holds under the new spec. */
  open(spec: BudgetSpec, events?: BudgetEvents): Budget

  /** Takes every hold or none. The ledger renews their leases until they are settled. */
  reserve(holds: readonly Hold[]): Answer<Admission>

  /** Decides as `reserve` does, but the amounts are final: nothing stays open. */
  charge(holds: readonly Hold[]): Answer<Denial | Grant>

  /** A reservation that holds nothing, for a call let in while the store was down. It settles in full. */
  unheld(holds: readonly Hold[]): Reservation

  /**
   * Swaps each hold for its real amount, in the order of `holds`. It never throws or waits, any later call
   * on this ledger sees it, and a second settlement changes nothing.
   */
  settle(reservation: Reservation, amounts: readonly number[], entry?: StreamEntry): void

  /** Frees a reservation's concurrency slots ahead of its settlement. */
  freeSlots(reservation: Reservation): void

  /** Calls back whenever an account may have gained room other than by time, on any replica. */
  watch(account: Account, onRoom: () => void): () => void

  read(account: Account): Answer<AccountState>

  /** Replaces the settled usage. Open holds stay, and settle without taking usage below zero. */
  setUsage(account: Account, used: number): Answer<void>

  /** Sets the capacity of one key for a time, or with `undefined` removes the override. */
  setOverride(account: Account, override: { capacity: number; ttlMs: number } | undefined): Answer<void>

  /** Waits for pending settlements, at most `deadlineMs`, then releases what the ledger opened. */
  close(deadlineMs: number): Promise<void>
}
