import { randomInt, randomUUID } from 'node:crypto'
import { performance } from 'node:perf_hooks'
import type { Clock } from '../../clock.js'
import { LedgerError } from '../ledger.js'
import { Batch, failAll, type Operation } from './batch.js'
import { retryDelayMs, type Link } from './connection.js'
import type { Keyspace } from './keyspace.js'
import { packWords, Reply, SCRIPT } from './script.js'

const MOST_BATCHES_IN_FLIGHT = 32
const MOST_QUEUED_OPERATIONS = 100_000
const SHORTEST_CHECK_INTERVAL_MS = 5
/** A flushed script cache or a dropped connection costs one try, and is not worth a log line. */
const QUIET_FAILURES = 2
/** How long a key outlives its content. An injected clock stands still while real time expires keys. */
const TTL_MARGIN_MS = { serverClock: 1000, injectedClock: 3_600_000 }

export interface SessionContext {
  readonly link: Link
  readonly keyspace: Keyspace
  readonly connectTimeoutMs: number
  readonly operationTimeoutMs: number
  readonly clock?: Clock
  onFailure(error: LedgerError): void
  onUnwritable(stream: string): void
  onProgress(): void
}

const isUpkeep = (operation: Operation): boolean => operation.isUpkeep === true
const newHolder = (): number => randomInt(1, 2 ** 48)

/**
 * Runs one partition's operations in order, each exactly once.
 *
 * Batches are numbered, and the store runs one only straight after the one before it, so a copy that ioredis
 * sends again does nothing. When anything goes wrong the session resumes: it starts a new epoch, which shuts
 * out whatever is still on its way, and learns which batches ran and what they replied.
 */
export class Session {
  private state: 'connecting' | 'ready' | 'resuming' | 'closed' = 'connecting'
  /** Set while the store is known to be down, so that callers need not wait to be told. */
  private outage: LedgerError | undefined
  private readonly name: string
  private queue: Operation[] = []
  private newCalls: Operation[] = []
  private inFlight: Batch[] = []
  private epoch = 0
  private lastSequence = 0
  private lastConfirmed = 0
  private holder = newHolder()
  private failures = 0
  private lastReplyAt = -Infinity
  private serverClockOffset = 0
  private isFlushDue = false
  private watchdog: NodeJS.Timeout | undefined
  private retryTimer: NodeJS.Timeout | undefined

  constructor(
    readonly partition: number,
    private readonly context: SessionContext
  ) {
    this.name = context.keyspace.session(partition, randomUUID())
    void this.resume()
  }

  get isClosed(): boolean {
    return this.state === 'closed'
  }

  /** The last thing tried went through. */
  get isWorking(): boolean {
    return this.failures === 0 && !this.outage
  }

  /** Nothing is left that closing should wait for. */
  get isDrained(): boolean {
    return this.queue.every(isUpkeep) && this.inFlight.every((batch) => batch.operations.every(isUpkeep))
  }

  /** Queues an operation whose caller waits. It fails within the timeout. */
  call(operation: Operation): void {
    if (this.outage) return operation.fail(this.outage)
    operation.deadline = Infinity
    if (this.post(operation)) this.newCalls.push(operation)
    else operation.fail(new LedgerError('unavailable', 'Too many operations are waiting for the store'))
  }

  /** Queues an operation that is kept through an outage. Returns false if there is no room for it. */
  post(operation: Operation): boolean {
    if (this.state === 'closed' || this.queue.length >= MOST_QUEUED_OPERATIONS) return false
    if (!operation.isUpkeep) operation.time = this.context.clock?.wallNow()
    this.queue.push(operation)
    this.scheduleFlush()
    return true
  }

  /** Takes later holds under new leases, so that they do not keep alive a hold that nobody will settle. */
  changeHolder(): void {
    this.holder = newHolder()
  }

  reportUnwritable(stream: string): void {
    this.context.onUnwritable(stream)
  }

  close(): void {
    this.state = 'closed'
    this.epoch++
    clearTimeout(this.watchdog)
    clearTimeout(this.retryTimer)
    this.outage = new LedgerError('unavailable', 'The ledger is closed')
    const unconfirmed = new LedgerError('unavailable', this.outage.message, true)
    for (const batch of this.inFlight.splice(0)) failAll(batch.operations, unconfirmed)
    failAll(this.queue.splice(0), this.outage)
  }

  private scheduleFlush(): void {
    if (this.isFlushDue) return
    this.isFlushDue = true
    setImmediate(this.flush)
  }

  /** Sends what is queued, as far as the store is ready for it. */
  readonly flush = (): void => {
    this.isFlushDue = false
    if (this.newCalls.length > 0) this.startDeadlines()
    const { queue, inFlight } = this
    let taken = 0
    while (this.state === 'ready' && taken < queue.length && inFlight.length < MOST_BATCHES_IN_FLIGHT) {
      const batch = new Batch(++this.lastSequence, this.holder, this.partition, this.context.keyspace)
      while (taken < queue.length && batch.add(queue[taken]!)) taken++
      this.send(batch)
    }
    queue.splice(0, taken)
  }

  private send(batch: Batch): void {
    const time = batch.time ?? this.context.clock?.wallNow()
    const { epoch } = this
    const previous = this.inFlight.at(-1)?.sequence ?? this.lastConfirmed
    const margin = time === undefined ? TTL_MARGIN_MS.serverClock : TTL_MARGIN_MS.injectedClock
    const header = [epoch, time ?? -1, batch.sequence, previous, this.lastConfirmed, batch.holder, margin]
    const offset = time === undefined ? this.serverClockOffset : 0
    const serverClock = { now: time ?? performance.now() + offset, offset }
    this.inFlight.push(batch)
    this.context.link.client.callBuffer('evalsha', batch.toArguments(this.name, header, serverClock)).then(
      (bytes) => {
        if (epoch === this.epoch) this.receive(batch, new Reply(bytes as Buffer))
      },
      (error: Error) => {
        if (epoch !== this.epoch) return
        batch.isPoisoned = error.message.startsWith('ERR user_script')
        this.recover(this.context.link.explain(error))
      }
    )
  }

  private receive(batch: Batch, reply: Reply): void {
    if (!reply.isApplied || batch !== this.inFlight[0]) {
      return this.recover(new LedgerError('unavailable', 'The store keeps falling out of step'))
    }
    this.heard(reply)
    this.failures = 0
    this.lastConfirmed = batch.sequence
    this.inFlight.shift()
    batch.complete(reply)
    if (this.queue.length > 0) this.scheduleFlush()
    this.context.onProgress()
  }

  private heard(reply: Reply): void {
    this.outage = undefined
    this.lastReplyAt = performance.now()
    this.serverClockOffset = reply.now - this.lastReplyAt
  }

  private recover(error: LedgerError): void {
    this.state = 'resuming'
    this.epoch++
    if (++this.failures > QUIET_FAILURES) this.context.onFailure(error)
    const delayMs = retryDelayMs(this.failures - 1)
    if (delayMs === 0) void this.resume()
    else this.retryTimer = setTimeout(() => void this.resume(), delayMs).unref()
  }

  /** Sends the whole script, which also puts it in the server's cache. One try is under way at a time. */
  private async resume(): Promise<void> {
    const epoch = ++this.epoch
    const { link } = this.context
    let answer: Buffer[] | LedgerError
    try {
      const request = packWords([epoch, -1])
      answer = (await link.client.callBuffer('eval', [SCRIPT, 1, this.name, request])) as Buffer[]
    } catch (error) {
      answer = link.explain(error)
    }
    if (epoch !== this.epoch) return
    if (answer instanceof LedgerError) {
      this.declareOutage(answer)
      this.abandonCalls(Infinity, answer)
      this.recover(answer)
    } else {
      this.catchUp(answer.map((bytes) => new Reply(bytes)))
    }
  }

  /** Takes the store's word for what ran: the last batch, and the replies that we may have missed. */
  private catchUp([summary, ...replies]: Reply[]): void {
    const lastRun = summary!.next()
    this.heard(summary!)
    // The store has lost batches, so its leases no longer agree with our holds.
    if (lastRun < this.lastConfirmed) this.changeHolder()
    const batches = this.inFlight.splice(0)
    const ran = batches.filter(({ sequence }) => sequence <= lastRun)
    const unrun = batches.slice(ran.length)
    this.queue = [...unrun.flatMap((batch) => batch.salvage()), ...this.queue]
    this.lastConfirmed = lastRun
    this.state = 'ready'
    ran.forEach((batch, index) => batch.complete(replies.at(index - ran.length)!))
    // With work to do, only a batch that runs shows that the trouble is over.
    if (this.queue.length === 0 && unrun.length === 0) this.failures = 0
    this.scheduleFlush()
    this.context.onProgress()
  }

  private declareOutage(error: LedgerError): void {
    this.outage = error
    this.context.onFailure(error)
  }

  /** The wait starts at the end of the turn, so that a busy spell of our own is not blamed on the store. */
  private startDeadlines(): void {
    const { connectTimeoutMs, operationTimeoutMs } = this.context
    const timeoutMs = Math.max(operationTimeoutMs, this.state === 'connecting' ? connectTimeoutMs : 0)
    const deadline = performance.now() + timeoutMs
    for (const operation of this.newCalls) operation.deadline = deadline
    this.newCalls = []
    this.watchDeadlines(operationTimeoutMs)
  }

  private watchDeadlines(delayMs: number): void {
    // After a busy spell timers run before sockets are read, and the reply may be there already.
    this.watchdog ??= setTimeout(() => setImmediate(this.checkDeadlines), delayMs).unref()
  }

  private readonly checkDeadlines = (): void => {
    this.watchdog = undefined
    const now = performance.now()
    let next = this.nextDeadline()
    if (next <= now) {
      const error = this.context.link.explain(new Error('it did not answer in time'))
      // A store that is working through a backlog is not down.
      if (now - this.lastReplyAt >= this.context.operationTimeoutMs) this.declareOutage(error)
      this.abandonCalls(now, error)
      next = this.nextDeadline()
    }
    if (next < Infinity) this.watchDeadlines(Math.max(next - now, SHORTEST_CHECK_INTERVAL_MS))
  }

  private nextDeadline(): number {
    return [...this.inFlight.flatMap((batch) => batch.operations), ...this.queue].reduce(
      (next, { deadline, isAbandoned }) => (isAbandoned ? next : Math.min(next, deadline ?? Infinity)),
      Infinity
    )
  }

  private abandonCalls(upTo: number, error: LedgerError): void {
    const isDue = ({ deadline }: Operation): boolean => deadline !== undefined && deadline <= upTo
    const unconfirmed = new LedgerError(error.fault, error.message, true)
    for (const batch of this.inFlight) failAll(batch.operations.filter(isDue), unconfirmed)
    const unsent = this.queue.filter(isDue)
    this.queue = this.queue.filter((operation) => !isDue(operation))
    failAll(unsent, error)
    this.context.onProgress()
  }
}
