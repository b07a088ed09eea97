import { isDeepStrictEqual } from 'node:util'
import { systemClock } from '../../clock.js'
import {
  LedgerError,
  type Account,
  type AccountState,
  type Admission,
  type Budget,
  type BudgetEvents,
  type BudgetSpec,
  type Denial,
  type Grant,
  type Hold,
  type Ledger,
  type Reservation,
  type StreamEntry
} from '../ledger.js'
import { decide, Decision } from './admission.js'
import { Code } from './batch.js'
import { StoredBudget, type Address } from './budget.js'
import { openLink, type Link } from './connection.js'
import { Keyspace } from './keyspace.js'
import type { ValkeyOptions } from './options.js'
import type { Reply } from './script.js'
import { Session } from './session.js'
import { NO_TICKET, Settlement, unknownFormat, type TakenHold } from './settlement.js'
import { adoptSettings, Leases } from './upkeep.js'
import { Watchers } from './watchers.js'

interface StoredReservation extends Reservation {
  /** An entry for each hold, empty if it was waived or freed. Unset once settled. */
  taken: (TakenHold | undefined)[] | undefined
}

const addressOf = ({ budget, key }: Account): Address => (budget as StoredBudget).address(key)

/** Budgets that a fleet shares in Valkey or Redis. Starts to connect at once, and does not wait for that. */
export function createValkeyLedger(options: ValkeyOptions): Ledger {
  return new ValkeyLedger(options)
}

class ValkeyLedger implements Ledger {
  readonly backend = 'valkey'
  private readonly link: Link
  private readonly keyspace: Keyspace
  private readonly sessions: Session[]
  private readonly watchers: Watchers
  private readonly budgets = new Map<string, StoredBudget>()
  private readonly leases = new Map<StoredBudget, Leases[]>()
  private readonly unwritableStreams = new Set<string>()
  private isOutageReported = false
  private closing: Promise<void> | undefined
  private onDrained: (() => void) | undefined

  constructor(private readonly options: ValkeyOptions) {
    const link = (this.link = openLink(options))
    const keyspace = (this.keyspace = new Keyspace(link, options.namespace))
    const context = {
      ...options,
      link,
      keyspace,
      onFailure: (error: LedgerError) => this.reportOutage(error),
      onUnwritable: (stream: string) => this.reportUnwritable(stream),
      onProgress: () => this.noteProgress()
    }
    this.sessions = Array.from(
      { length: keyspace.partitions },
      (_, partition) => new Session(partition, context)
    )
    this.watchers = new Watchers({
      client: link.client,
      keyPrefix: link.keyPrefix,
      channel: keyspace.channel,
      clock: options.clock ?? systemClock,
      sessions: this.sessions,
      onFailure: this.reportRefusal
    })
  }

  open(spec: BudgetSpec, events?: BudgetEvents): Budget {
    const { clock } = this.options
    const digest = this.keyspace.budgetDigest(spec)
    const known = this.budgets.get(digest)
    const budget = known ?? new StoredBudget(digest, this.keyspace)
    const before = known?.spec
    if (known) {
      // What was asked under the old settings runs under them.
      for (const session of this.sessions) session.flush()
    } else {
      this.budgets.set(digest, budget)
      this.leases.set(
        budget,
        this.sessions.map((session) => new Leases(budget, session, clock ?? systemClock))
      )
    }
    budget.configure(spec, events, clock?.wallNow() ?? performance.now())
    if (before && before.leaseMs !== spec.leaseMs) {
      for (const leases of this.leases.get(budget)!) void leases.renewAll()
    }
    if (!isDeepStrictEqual(before?.algorithm, spec.algorithm)) {
      for (const session of this.sessions)
        void adoptSettings(budget, session, this.link.client, this.keyspace, this.reportRefusal)
    }
    return budget
  }

  reserve(holds: readonly Hold[]): Promise<Admission> {
    return this.admit(holds, true)
  }

  charge(holds: readonly Hold[]): Promise<Denial | Grant> {
    return this.admit(holds, false)
  }

  unheld(holds: readonly Hold[]): Reservation {
    const taken = holds.map((hold) => ({ address: addressOf(hold), amount: 0, ticket: NO_TICKET, place: -1 }))
    const reservation: StoredReservation = { holds, taken }
    return reservation
  }

  settle(reservation: Reservation, amounts: readonly number[], entry?: StreamEntry): void {
    const own = reservation as StoredReservation
    const { taken, holds } = own
    if (!taken) return
    own.taken = undefined
    const settlements = this.endHolds(taken, amounts)
    if (entry) {
      const partition =
        taken.find(Boolean)?.address.partition ?? (holds[0] ? addressOf(holds[0]).partition : 0)
      this.settlementIn(settlements, partition).entry = entry
    }
    for (const settlement of settlements) settlement.post()
  }

  freeSlots(reservation: Reservation): void {
    const { taken = [] } = reservation as StoredReservation
    const slots = taken.filter((hold) => hold?.address.budget.spec.algorithm.kind === 'concurrency')
    for (const slot of slots) taken[taken.indexOf(slot)] = undefined
    for (const settlement of this.endHolds(slots, [])) settlement.post()
  }

  watch(account: Account, onRoom: () => void): () => void {
    return this.closing ? () => {} : this.watchers.add(addressOf(account), onRoom)
  }

  read(account: Account): Promise<AccountState> {
    return this.ask(account, Code.read, [account.capacity], (reply) => {
      const capacity = reply.next()
      const figures = {
        remaining: reply.next(),
        resetMs: reply.next(),
        used: reply.next(),
        held: reply.next()
      }
      const expiresInMs = reply.next()
      return { capacity, ...figures, override: expiresInMs > 0 ? { capacity, expiresInMs } : undefined }
    })
  }

  setUsage(account: Account, used: number): Promise<void> {
    return this.ask(account, Code.setUsage, [used], () => {})
  }

  setOverride(account: Account, override: { capacity: number; ttlMs: number } | undefined): Promise<void> {
    const { capacity, ttlMs } = override ?? { capacity: 0, ttlMs: 0 }
    return this.ask(account, Code.setOverride, [capacity, Math.ceil(ttlMs)], () => {})
  }

  close(deadlineMs: number): Promise<void> {
    return (this.closing ??= this.drain(deadlineMs).then(() => {
      for (const session of this.sessions) session.close()
      for (const leases of [...this.leases.values()].flat()) leases.close()
      this.watchers.close()
      this.link.close()
    }))
  }

  private drain(deadlineMs: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.min(deadlineMs, 2 ** 31 - 1))
      this.onDrained = () => {
        clearTimeout(timer)
        resolve()
      }
      this.noteProgress()
    })
  }

  private admit(holds: readonly Hold[], staysOpen: boolean): Promise<Admission> {
    return new Promise((resolve, reject) => {
      const decision = new Decision(holds, holds.map(addressOf), staysOpen)
      decide(this.sessions, decision, () => resolve(this.conclude(decision)), reject)
    })
  }

  private conclude({
    isAdmitted,
    standings,
    refusal,
    holds,
    taken,
    staysOpen
  }: Decision): Denial | (Grant & StoredReservation) {
    if (!isAdmitted) return { admitted: false, standings, refusal: refusal! }
    if (staysOpen) for (const hold of taken) if (hold) this.leasesOf(hold).add(hold)
    return { admitted: true, standings, refusal, holds, taken: staysOpen ? taken : undefined }
  }

  private leasesOf({ address }: TakenHold): Leases {
    return this.leases.get(address.budget)![address.partition]!
  }

  /** Returns a settlement for each partition that has any of the holds. */
  private endHolds(taken: readonly (TakenHold | undefined)[], amounts: readonly number[]): Settlement[] {
    const settlements: Settlement[] = []
    taken.forEach((hold, index) => {
      if (!hold) return
      this.leasesOf(hold).delete(hold)
      this.settlementIn(settlements, hold.address.partition).add(hold, amounts[index] ?? 0)
    })
    return settlements
  }

  private settlementIn(settlements: Settlement[], partition: number): Settlement {
    const session = this.sessions[partition]!
    let settlement = settlements.find((settlement) => settlement.session === session)
    if (!settlement) settlements.push((settlement = new Settlement(session)))
    return settlement
  }

  private ask<Result>(
    account: Account,
    code: number,
    words: number[],
    read: (reply: Reply) => Result
  ): Promise<Result> {
    const address = addressOf(account)
    return new Promise((resolve, reject) => {
      this.sessions[address.partition]!.call({
        encode: (batch) => batch.words.push(code, batch.account(address), ...words),
        complete: (reply, batch) =>
          batch.isForeign(address) ? reject(unknownFormat()) : resolve(read(reply)),
        fail: reject
      })
    })
  }

  private readonly reportRefusal = (error: unknown): void => {
    this.options.onConnectionError(this.link.explain(error))
  }

  private reportOutage(error: LedgerError): void {
    if (!this.isOutageReported) this.options.onConnectionError(error)
    this.isOutageReported = true
  }

  private reportUnwritable(stream: string): void {
    if (this.unwritableStreams.has(stream)) return
    this.unwritableStreams.add(stream)
    const message = `Usage records are being lost: the key of "${stream}" is not a stream, or the ACL forbids TYPE or XADD`
    this.options.onConnectionError(new LedgerError('configuration_mismatch', message))
  }

  private noteProgress(): void {
    this.isOutageReported &&= !this.sessions.every((session) => session.isWorking)
    if (this.onDrained && this.sessions.every((session) => session.isDrained)) this.onDrained()
  }
}
