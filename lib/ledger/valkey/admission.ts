import type { Hold, LedgerError, Refusal, RefusalReason, Standing } from '../ledger.js'
import { decidingRefusal, denies } from '../refusals.js'
import { Code, type Batch, type Operation } from './batch.js'
import type { Address } from './budget.js'
import type { Reply } from './script.js'
import type { Session } from './session.js'
import { giveBack, unknownFormat, type TakenHold } from './settlement.js'

/** Which holds may be taken, by the numbers of `admit` in operations.lua. */
const Scope = { none: 0, hard: 1, all: 2 } as const
type Scope = (typeof Scope)[keyof typeof Scope]

const ENFORCEMENT_CODES = { hard: 0, soft: 1, shadow: 2 }
const REASONS: RefusalReason[] = ['budget_exhausted', 'key_capacity', 'reservation_capacity']

const allows = (scope: Scope, { enforcement }: Hold): boolean =>
  scope === Scope.all || (scope === Scope.hard && enforcement === 'hard')

/** One request's holds on their way through the store. The arrays have an entry for each hold. */
export class Decision {
  readonly standings: Standing[]
  readonly taken: (TakenHold | undefined)[]
  scope: Scope = Scope.all
  private refusals: Refusal[] | undefined

  constructor(
    readonly holds: readonly Hold[],
    readonly addresses: readonly Address[],
    readonly staysOpen: boolean
  ) {
    this.standings = new Array<Standing>(holds.length)
    this.taken = new Array<TakenHold | undefined>(holds.length)
  }

  get isAdmitted(): boolean {
    return this.scope !== Scope.none
  }

  get refusal(): Refusal | undefined {
    return this.refusals && decidingRefusal(this.holds, this.refusals)
  }

  refuse(refusal: Refusal): void {
    ;(this.refusals ??= []).push(refusal)
    if (denies(this.holds, refusal)) this.scope = Scope.none
    else if (this.isAdmitted) this.scope = Scope.hard
  }
}

/** Judges, and takes as far as it may, those holds of a decision that are in one partition. */
class Admit implements Operation {
  time: number | undefined
  deadline: number | undefined
  isAbandoned = false

  constructor(
    private readonly session: Session,
    private readonly decision: Decision,
    private readonly indexes: readonly number[],
    private readonly done: (decision: Decision) => void,
    readonly fail: (error: LedgerError) => void
  ) {}

  encode(batch: Batch): void {
    const { holds, addresses, staysOpen, scope } = this.decision
    batch.words.push(Code.admit, staysOpen ? 1 : 0, scope, this.indexes.length)
    for (const index of this.indexes) {
      const { capacity, amount, enforcement } = holds[index]!
      batch.words.push(batch.account(addresses[index]!), capacity, amount, ENFORCEMENT_CODES[enforcement])
    }
  }

  complete(reply: Reply, batch: Batch): void {
    const { decision, indexes } = this
    for (const index of indexes)
      if (batch.isForeign(decision.addresses[index]!)) return this.fail(unknownFormat())
    for (const holdIndex of indexes) {
      const code = reply.next()
      if (code === 0) continue
      decision.refuse({
        holdIndex,
        reason: REASONS[code - 1]!,
        waitMs: reply.next(),
        onlyHolds: reply.nextFlag()
      })
    }
    for (const index of indexes) {
      const hold = decision.holds[index]!
      const address = decision.addresses[index]!
      decision.standings[index] = { capacity: reply.next(), remaining: reply.next(), resetMs: reply.next() }
      decision.taken[index] = allows(decision.scope, hold)
        ? { address, amount: hold.amount, ticket: batch.ticketFor(address.budget), place: -1 }
        : undefined
    }
    if (this.isAbandoned) undo(this.session, decision, indexes)
    else this.done(decision)
  }
}

function undo(session: Session, { taken, staysOpen }: Decision, indexes: readonly number[]): void {
  const holds = indexes.flatMap((index) => taken[index] ?? [])
  for (const index of indexes) taken[index] = undefined
  if (holds.length > 0) giveBack(session, holds, staysOpen)
}

/** Takes every hold or none, then calls `done` or `fail`. */
export function decide(
  sessions: readonly Session[],
  decision: Decision,
  done: (decision: Decision) => void,
  fail: (error: LedgerError) => void
): void {
  const { addresses } = decision
  const first = addresses[0]?.partition
  if (first !== undefined && addresses.every(({ partition }) => partition === first)) {
    const session = sessions[first]!
    const indexes = addresses.map((_, index) => index)
    session.call(new Admit(session, decision, indexes, done, fail))
  } else {
    decideInTurn(sessions, decision).then(done, fail)
  }
}

/** Partitions are taken in one order, and what a later one rules out is given back. */
async function decideInTurn(sessions: readonly Session[], decision: Decision): Promise<Decision> {
  const { holds, addresses, staysOpen, taken } = decision
  const parts = sessions
    .map((session, partition) => ({
      session,
      indexes: [...addresses.keys()].filter((index) => addresses[index]!.partition === partition)
    }))
    .filter(({ indexes }) => indexes.length > 0)
  const ask = (session: Session, question: Decision, indexes: number[]): Promise<Decision> =>
    new Promise((resolve, reject) => session.call(new Admit(session, question, indexes, resolve, reject)))

  try {
    for (const { session, indexes } of parts) await ask(session, decision, indexes)
    const look = new Decision(holds, addresses, staysOpen)
    look.scope = Scope.none
    const corrections = parts.map(async ({ session, indexes }) => {
      const surplus = indexes.filter((index) => taken[index] && !allows(decision.scope, holds[index]!))
      if (surplus.length === 0) return
      undo(session, decision, surplus)
      await ask(session, look, surplus)
      for (const index of surplus) decision.standings[index] = look.standings[index]!
    })
    await Promise.all(corrections)
    return decision
  } catch (error) {
    for (const { session, indexes } of parts) undo(session, decision, indexes)
    throw error
  }
}
