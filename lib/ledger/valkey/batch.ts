import { LedgerError, type StreamEntry } from '../ledger.js'
import type { Address, ServerClock, StoredBudget } from './budget.js'
import type { Keyspace } from './keyspace.js'
import { packWords, SCRIPT_SHA, type Reply } from './script.js'

/** The indexes of what `other_operations` returns in other-operations.lua. */
export const Code = {
  admit: 1,
  settle: 2,
  record: 3,
  renew: 4,
  read: 5,
  setUsage: 6,
  setOverride: 7,
  watch: 8,
  refund: 9,
  configure: 10
} as const

/** All that the store needs to settle a hold: the batch that took it, and its algorithm's mark of the time. */
export interface Ticket {
  readonly holder: number
  readonly sequence: number
  readonly mark: number
}

/** Something for the script to do. It may be encoded again if the batch it was in did not run. */
export interface Operation {
  /** The time of an injected clock when this was asked for. */
  time?: number
  /** Set while a caller waits, to when it stops waiting. Others are tried until they run. */
  deadline?: number
  /** Its caller was told that it failed, so it must not be sent again. */
  isAbandoned?: boolean
  /** It was in a batch that broke the script, so it is tried in a batch of its own. */
  isSuspect?: boolean
  /** It is meant for whenever it runs, and closing does not wait for it. */
  readonly isUpkeep?: boolean
  encode(batch: Batch): void
  /** Reads exactly what the script replied to this operation. */
  complete(reply: Reply, batch: Batch): void
  fail(error: LedgerError): void
}

/** The server runs nothing else during a script, and a long one keeps this process waiting too. */
const MOST_STEPS = 128

/** The operations of one script call, with each key that they touch named once. */
export class Batch {
  readonly operations: Operation[] = []
  /** Each step's code and then its arguments. */
  readonly words: number[] = []
  /** The script itself failed on it, so trying it again as it is would be of no use. */
  isPoisoned = false
  /** The time of an injected clock at which its operations were asked for. */
  time: number | undefined
  private steps = 0
  private readonly budgets: StoredBudget[] = []
  private readonly accounts = new Map<string, number>()
  private readonly accountBudgets: number[] = []
  private issued: Ticket[] = []
  private foreignAccounts: Set<number> | undefined
  private readonly streams: string[] = []
  private readonly fields: string[] = []

  constructor(
    readonly sequence: number,
    readonly holder: number,
    private readonly partition: number,
    private readonly keyspace: Keyspace
  ) {}

  /** Returns false if the operation has to wait for another batch. */
  add(operation: Operation): boolean {
    const first = this.operations[0]
    const time = this.time ?? operation.time
    if (first && (this.steps >= MOST_STEPS || first.isSuspect || operation.isSuspect)) return false
    if ((operation.time ?? time) !== time) return false
    this.time = time
    const { words } = this
    const start = words.length
    operation.encode(this)
    for (let i = start; i < words.length; i++) {
      if (Number.isFinite(words[i])) continue
      // It would be stored, and its account would never count again.
      const error = new LedgerError('invalid_response', `The ledger cannot count with ${words[i]}`)
      words.length = start
      failAll([operation], error)
      return true
    }
    this.operations.push(operation)
    return true
  }

  /** For a batch that did not run: the operations to try again. One that breaks the script by itself fails. */
  salvage(): Operation[] {
    const operations = this.operations.filter(({ isAbandoned }) => !isAbandoned)
    if (!this.isPoisoned) return operations
    if (this.operations.length > 1)
      return operations.map((operation) => Object.assign(operation, { isSuspect: true }))
    failAll(operations, new LedgerError('invalid_response', 'The store could not run the ledger script'))
    return []
  }

  /** The script's index of an account. */
  account({ name, budget }: Address): number {
    this.steps++
    let index = this.accounts.get(name)
    if (index === undefined) {
      index = this.accountBudgets.push(indexIn(this.budgets, budget))
      this.accounts.set(name, index)
    }
    return index
  }

  budget(budget: StoredBudget): number {
    this.steps++
    return indexIn(this.budgets, budget)
  }

  record({ stream, maxLength, fields }: StreamEntry): void {
    this.steps++
    const first = this.fields.length + 1
    for (const name in fields) this.fields.push(name, fields[name]!)
    const index = indexIn(this.streams, this.keyspace.stream(this.partition, stream))
    this.words.push(Code.record, index, maxLength, first, this.fields.length)
  }

  /** The arguments of EVALSHA, in the order that batch.lua reads them. */
  toArguments(sessionName: string, header: number[], serverClock: ServerClock): (string | Buffer)[] {
    const { budgets, partition, accountBudgets, streams } = this
    const args: (string | Buffer)[] = [
      SCRIPT_SHA,
      String(1 + 2 * budgets.length + accountBudgets.length + streams.length),
      sessionName
    ]
    for (const budget of budgets) args.push(budget.recordNames[partition]!)
    for (const name of this.accounts.keys()) args.push(name)
    for (const budget of budgets) args.push(budget.indexNames[partition]!)
    const preamble = [...header, budgets.length, accountBudgets.length, ...accountBudgets]
    for (const budget of budgets) budget.addSettings(preamble, serverClock)
    args.push(...streams, packWords(preamble, this.words), this.keyspace.channel)
    for (const budget of budgets) args.push(budget.setting)
    args.push(...this.fields)
    return args
  }

  complete(reply: Reply): void {
    const { holder, sequence } = this
    this.issued = this.budgets.map((budget) => {
      const ticket = { holder, sequence, mark: reply.next() }
      budget.observe(this.partition, reply)
      return ticket
    })
    for (let index; (index = reply.next()) > 0;) (this.foreignAccounts ??= new Set()).add(index)
    for (const operation of this.operations) operation.complete(reply, this)
  }

  /** The account is stored in a format that we do not know, so the script replied nothing to its steps. */
  isForeign({ name }: Address): boolean {
    return this.foreignAccounts?.has(this.accounts.get(name)!) ?? false
  }

  /** The ticket of the holds that this batch took from a budget. */
  ticketFor(budget: StoredBudget): Ticket {
    return this.issued[this.budgets.indexOf(budget)]!
  }
}

export function failAll(operations: Operation[], error: LedgerError): void {
  for (const operation of operations) {
    if (operation.isAbandoned) continue
    operation.isAbandoned = true
    operation.fail(error)
  }
}

/** The place of an item, counted from 1 as Lua does, after adding it if need be. */
function indexIn<Item>(items: Item[], item: Item): number {
  return items.lastIndexOf(item) + 1 || items.push(item)
}
