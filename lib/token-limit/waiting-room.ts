import type { Clock } from '../clock.js'
import type { RuleConfig } from '../config/rule.js'
import { andThen } from '../core/answer.js'
import type { Call } from '../core/call.js'
import type { Account, Admission, Answer, Denial, Ledger } from '../ledger/ledger.js'

/** A request that asks the ledger, and can ask again. */
export interface Applicant {
  readonly call: Pick<Call, 'onLeave'>
  readonly accounts: readonly Account[]
  apply(): Answer<Admission>
  mayFit(holdIndex: number, capacity: number): boolean
}

/** Undefined when the client left. */
type Result = Admission | undefined

interface Waiter {
  readonly applicant: Applicant
  readonly deadline: number
  /** The latest word on the account that it waits for. */
  denial: Denial
  line: Line | undefined
  hasLeft: boolean
  isAsking: boolean
  finish(result: Result | Promise<never>): void
}

/** Those who wait for one account, earliest first. Only the first asks the ledger. */
interface Line {
  readonly id: string
  readonly waiters: Waiter[]
  readonly unwatch: () => void
  cancelTimer: (() => void) | undefined
  isServing: boolean
  /** Room may have appeared while the ledger was being asked. */
  isStale: boolean
}

/** Holds requests that will soon fit, first come first served. */
export class WaitingRoom {
  private readonly lines = new Map<string, Line>()
  private waiting = 0

  constructor(
    private readonly config: NonNullable<RuleConfig['wait']>,
    private readonly ledger: Ledger,
    private readonly clock: Clock
  ) {}

  admit(applicant: Applicant): Answer<Result> {
    const deadline = this.clock.now() + this.config.maxMs
    const turnedBack = this.lines.size > 0 ? this.denialAhead(applicant) : undefined
    if (turnedBack) return this.wait(applicant, deadline, turnedBack)
    return andThen(applicant.apply(), (admission) =>
      this.isWorthWaiting(admission, deadline) ? this.wait(applicant, deadline, admission) : admission
    )
  }

  /** A small request must not pass a larger one that came first, so it takes that one's denial for its own. */
  private denialAhead(applicant: Applicant): Denial | undefined {
    const { accounts } = applicant
    for (const [holdIndex, account] of accounts.entries()) {
      const ahead = this.lines.get(lineId(account))?.waiters[0]?.denial
      if (!ahead) continue
      const standing = ahead.standings[ahead.refusal.holdIndex]!
      if (!applicant.mayFit(holdIndex, standing.capacity)) return undefined
      const standings = accounts.map(({ capacity }, index) =>
        index === holdIndex ? standing : { capacity, remaining: capacity, resetMs: 0 }
      )
      return { admitted: false, standings, refusal: { ...ahead.refusal, holdIndex } }
    }
    return undefined
  }

  private isWorthWaiting(admission: Admission, deadline: number): admission is Denial {
    if (admission.admitted || admission.refusal.reason !== 'budget_exhausted') return false
    const { waitMs, onlyHolds } = admission.refusal
    const leftMs = deadline - this.clock.now()
    return leftMs > 0 && (onlyHolds || waitMs <= leftMs)
  }

  private wait(applicant: Applicant, deadline: number, denial: Denial): Answer<Result> {
    if (this.waiting >= this.config.maxWaiting) return denial
    this.waiting += 1
    return new Promise<Result>((resolve) => {
      const waiter: Waiter = {
        applicant,
        deadline,
        denial,
        line: undefined,
        hasLeft: false,
        isAsking: false,
        finish: (result) => {
          this.waiting -= 1
          stopListening()
          this.leaveLine(waiter)
          resolve(result)
        }
      }
      this.joinLine(waiter)
      const stopListening = applicant.call.onLeave(() => {
        waiter.hasLeft = true
        const { line } = waiter
        if (waiter.isAsking || !line) return
        const wasFirst = line.waiters[0] === waiter
        waiter.finish(undefined)
        if (wasFirst) void this.serve(line)
      })
    })
  }

  private joinLine(waiter: Waiter): void {
    const account = waiter.applicant.accounts[waiter.denial.refusal.holdIndex]!
    const id = lineId(account)
    const line: Line = this.lines.get(id) ?? {
      id,
      waiters: [],
      // Not at once: the settlement that made room has its own work to finish.
      unwatch: this.ledger.watch(account, () => queueMicrotask(() => void this.serve(line))),
      cancelTimer: undefined,
      isServing: false,
      isStale: false
    }
    this.lines.set(id, line)
    waiter.line = line
    line.waiters.splice(
      line.waiters.findLastIndex(({ deadline }) => deadline <= waiter.deadline) + 1,
      0,
      waiter
    )
    if (line.waiters[0] === waiter) this.setTimer(line, waiter)
  }

  private leaveLine(waiter: Waiter): void {
    const line = waiter.line!
    waiter.line = undefined
    line.waiters.splice(line.waiters.indexOf(waiter), 1)
    if (line.waiters.length > 0) return
    line.cancelTimer?.()
    line.unwatch()
    this.lines.delete(line.id)
  }

  /** Deadlines are in the order of the line, so the first waiter's timer serves for all. */
  private setTimer(line: Line, first: Waiter): void {
    line.cancelTimer?.()
    const delayMs = Math.min(first.denial.refusal.waitMs, first.deadline - this.clock.now())
    line.cancelTimer = this.clock.after(Math.max(1, Math.ceil(delayMs)), () => void this.serve(line))
  }

  /** Lets waiters in, from the front, until one must wait on. */
  private async serve(line: Line): Promise<void> {
    line.isStale = true
    if (line.isServing) return
    line.isServing = true
    for (let first = line.waiters[0]; first && line.isStale; first = line.waiters[0]) {
      line.isStale = false
      await this.ask(first)
      if (line.waiters[0] === first) this.setTimer(line, first)
      else line.isStale = true
    }
    line.isServing = false
  }

  private async ask(waiter: Waiter): Promise<void> {
    waiter.isAsking = true
    const answer = Promise.resolve(waiter.applicant.apply())
    const admission = await answer.catch(() => undefined)
    waiter.isAsking = false
    if (!admission) return waiter.finish(answer as Promise<never>)
    if (!this.isWorthWaiting(admission, waiter.deadline)) return waiter.finish(admission)
    if (waiter.hasLeft) return waiter.finish(undefined)

    const needsOtherAccount = admission.refusal.holdIndex !== waiter.denial.refusal.holdIndex
    waiter.denial = admission
    if (!needsOtherAccount) return
    this.leaveLine(waiter)
    this.joinLine(waiter)
  }
}

function lineId({ budget, key }: Account): string {
  return budget.spec.id + key
}
