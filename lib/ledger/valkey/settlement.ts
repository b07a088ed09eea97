import { LedgerError, type LedgerFault, type StreamEntry } from '../ledger.js'
import { Code, type Batch, type Operation, type Ticket } from './batch.js'
import type { Address } from './budget.js'
import type { Reply } from './script.js'
import type { Session } from './session.js'

export interface TakenHold {
  readonly address: Address
  readonly amount: number
  readonly ticket: Ticket
  /** Its index among the holds whose leases are being renewed, or -1. */
  place: number
}

/** Matches no lease, so the store charges the whole amount. */
export const NO_TICKET: Ticket = { holder: 0, sequence: 0, mark: 0 }

export const unknownFormat = (): LedgerError =>
  new LedgerError(
    'configuration_mismatch',
    'The store holds this budget in a format that this version does not know'
  )

function encodeSettling(batch: Batch, { address, amount, ticket }: TakenHold, actual: number): void {
  batch.words.push(
    Code.settle,
    batch.account(address),
    ticket.holder,
    ticket.sequence,
    ticket.mark,
    amount,
    actual
  )
}

/** Settles the holds of a reservation that are in one partition, and appends its record in the same step. */
export class Settlement implements Operation {
  time: number | undefined
  private readonly holds: TakenHold[] = []
  private readonly amounts: number[] = []
  entry: StreamEntry | undefined

  constructor(readonly session: Session) {}

  add(hold: TakenHold, amount: number): void {
    this.holds.push(hold)
    this.amounts.push(amount)
  }

  post(): void {
    if (!this.session.post(this)) this.drop('enqueue_reconcile', 'unavailable')
  }

  encode(batch: Batch): void {
    const { holds, amounts } = this
    for (let i = 0; i < holds.length; i++) encodeSettling(batch, holds[i]!, amounts[i]!)
    if (this.entry) batch.record(this.entry)
  }

  complete(reply: Reply, batch: Batch): void {
    for (const { address } of this.holds) {
      if (!batch.isForeign(address)) address.budget.events?.settled()
      else address.budget.events?.settlementLost('reconciliation', 'configuration_mismatch')
    }
    if (this.entry && !reply.nextFlag()) this.session.reportUnwritable(this.entry.stream)
  }

  fail({ fault }: LedgerError): void {
    this.drop('reconciliation', fault)
  }

  private drop(phase: 'enqueue_reconcile' | 'reconciliation', fault: LedgerFault): void {
    this.session.changeHolder()
    for (const { address } of this.holds) address.budget.events?.settlementLost(phase, fault)
  }
}

/** Undoes an admission that no request will use. The budgets' events hear nothing of it. */
export function giveBack(session: Session, holds: readonly TakenHold[], areOpen: boolean): void {
  const operation: Operation = {
    encode(batch) {
      for (const hold of holds) {
        if (areOpen) encodeSettling(batch, hold, 0)
        else batch.words.push(Code.refund, batch.account(hold.address), hold.ticket.mark, hold.amount)
      }
    },
    complete() {},
    fail: () => session.changeHolder()
  }
  if (!session.post(operation)) session.changeHolder()
}
