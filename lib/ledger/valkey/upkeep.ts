import { setTimeout as sleep } from 'node:timers/promises'
import type { Clock } from '../../clock.js'
import { Code, type Batch } from './batch.js'
import type { Address, StoredBudget } from './budget.js'
import type { Client } from './connection.js'
import type { Keyspace } from './keyspace.js'
import type { Reply } from './script.js'
import type { Session } from './session.js'
import { NO_TICKET, type TakenHold } from './settlement.js'

/** Upkeep is sent a slice at a time, so that no request queues behind all of it. */
const SLICE_LENGTH = 100
const RENEWALS_PER_LEASE = 3
const RETRY_DELAY_MS = 1000

/** Resolves with what `read` makes of the reply, or with nothing if the operation was dropped. */
function runUpkeep<Result>(
  session: Session,
  encode: (batch: Batch) => void,
  read?: (reply: Reply) => Result
): Promise<Result | undefined> {
  return new Promise((resolve) => {
    const fail = (): void => resolve(undefined)
    if (!session.post({ isUpkeep: true, encode, complete: (reply) => resolve(read?.(reply)), fail })) fail()
  })
}

/** Renews a holder's leases on some accounts. Any step on an account also brings its expiry up to date. */
async function renew(session: Session, holder: number, addresses: readonly Address[]): Promise<void> {
  for (let start = 0; start < addresses.length; start += SLICE_LENGTH) {
    const slice = addresses.slice(start, start + SLICE_LENGTH)
    await runUpkeep(session, (batch) =>
      slice.forEach((address) => batch.words.push(Code.renew, batch.account(address), holder))
    )
  }
}

/** Keeps the leases on a budget's open holds in one partition from running out. */
export class Leases {
  /** Not a Set, whose discarded tables would keep settled holds alive through several garbage collections. */
  private readonly holds: TakenHold[] = []
  private cancelTimer: (() => void) | undefined

  constructor(
    private readonly budget: StoredBudget,
    private readonly session: Session,
    private readonly clock: Clock
  ) {}

  add(hold: TakenHold): void {
    hold.place = this.holds.push(hold) - 1
    if (!this.cancelTimer) this.schedule()
  }

  delete(hold: TakenHold): void {
    const { holds } = this
    if (hold.place < 0 || holds[hold.place] !== hold) return
    const last = holds.pop()!
    if (last !== hold) holds[(last.place = hold.place)] = last
  }

  /** Starts the wait for the next renewal again, by the budget's present lease. */
  schedule(): void {
    this.cancelTimer?.()
    const delayMs = this.budget.spec.leaseMs / RENEWALS_PER_LEASE
    this.cancelTimer =
      this.holds.length > 0 ? this.clock.after(delayMs, () => void this.renewAll()) : undefined
  }

  close(): void {
    this.holds.length = 0
    this.schedule()
  }

  async renewAll(): Promise<void> {
    const byHolder = new Map<number, Set<Address>>()
    for (const { address, ticket } of this.holds) {
      if (!byHolder.get(ticket.holder)?.add(address)) byHolder.set(ticket.holder, new Set([address]))
    }
    await Promise.all([...byHolder].map(([holder, addresses]) => renew(this.session, holder, [...addresses])))
    this.schedule()
  }
}

/**
 * An account expires when its usage would be gone. If the window, rate or period has changed since the budget
 * was last opened, that time has moved, so every account is visited before it can expire under the old one.
 */
export async function adoptSettings(
  budget: StoredBudget,
  session: Session,
  client: Client,
  keyspace: Keyspace,
  onRefusal: (error: Error) => void
): Promise<void> {
  const differs = (isAdopted: boolean): Promise<boolean | undefined> =>
    runUpkeep(
      session,
      (batch) => batch.words.push(Code.configure, batch.budget(budget), isAdopted ? 1 : 0),
      (reply) => reply.nextFlag()
    )
  if (!(await differs(false))) return
  const { partition } = session
  let isReported = false
  const noteFailure = (error: Error): void => {
    // The session reports outages.
    if (isReported || !error.message.startsWith('NOPERM')) return
    isReported = true
    onRefusal(error)
  }
  for (let cursor: string | undefined = '0'; cursor !== undefined && !session.isClosed;) {
    const page: [string, string[]] | void = await client
      .zscan(budget.indexNames[partition]!, cursor, 'COUNT', SLICE_LENGTH)
      .catch(noteFailure)
    if (!page) {
      await sleep(RETRY_DELAY_MS, undefined, { ref: false })
      continue
    }
    const digests = page[1].filter((_, index) => index % 2 === 0)
    const names = digests.map((digest) => keyspace.accountName(partition, budget.digest, digest))
    await renew(
      session,
      NO_TICKET.holder,
      names.map((name) => ({ budget, partition, name }))
    )
    cursor = page[0] === '0' ? undefined : page[0]
  }
  // Only now, so that if this process stops half way, the next one starts over.
  await differs(true)
}

export function markWatched(session: Session, address: Address, durationMs: number): Promise<unknown> {
  return runUpkeep(session, (batch) => batch.words.push(Code.watch, batch.account(address), durationMs))
}
