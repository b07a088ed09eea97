/** What a filter sees of a request, and what it can do to it. Nothing here knows Fastify. */
import type { BodyFacts, Endpoint } from '../api/call.js'
import type { BodyLimits } from '../config/token-limit.js'
import type { Answer, Denial, Grant, Hold } from '../ledger/ledger.js'
import type { Logger } from '../logger.js'
import type { Reading, Usage } from '../usage/usage.js'

export type Attributes = Readonly<Record<string, string | readonly string[]>>

export interface Identity {
  readonly subject: string | undefined
  readonly attributes: Attributes
}

/** The facts that rules match on and keys are made of. Header names are in lower case. */
export interface CallFacts {
  readonly method: string
  /** Normalised, without the query. */
  readonly path: string
  /** The lines of a repeated header are joined by commas. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>
  firstHeader(name: string): string | undefined
  readonly ip: string | undefined
  readonly identity: Identity
  /** The model that the provider will use, as far as the request has been read. */
  readonly model: string | undefined
  /** The body should name the model, but cannot be read. */
  readonly hidesModel: boolean
  /** It runs some model, whether or not it names one. */
  readonly runsModel: boolean
}

export interface Body {
  readonly kind: 'none' | 'json' | 'malformed' | 'upload'
  readonly facts: BodyFacts | undefined
  /** Zero for an upload. */
  readonly size: number
  /** Why it could not be read. It can still be forwarded. */
  readonly refusal: Rejection | undefined
  /** Returns a function that writes this output cap into the body, unless that cannot be done safely. */
  prepareOutputCap(cap: number): (() => void) | undefined
}

export interface Call extends CallFacts {
  readonly id: string
  readonly log: Logger
  readonly endpoint: Endpoint
  /** The route's own authentication may still be to come. */
  readonly precedesAuthentication: boolean
  /** The route has a proxy, rather than a handler of the app's own. */
  readonly hasProxy: boolean
  /** The model in the path or body. Unlike `model`, never one that only a header claims. */
  readonly namedModel: string | undefined
  /** It is a stream that reports usage only when asked, and it could not be made to ask. */
  readonly hidesUsage: boolean
  /** Undefined until `readBody` has answered. */
  readonly body: Body | undefined
  /** Runs `work` in the trace context that the request had when it reached the limiter. */
  inTraceContext<T>(work: () => T): T
  /** Fills in `identity`, once. */
  identify(): Answer<void>
  readBody(limits: BodyLimits): Answer<void>
  /** As `readBody`, but reads a form upload too, for its `model` field. */
  readModel(limits: BodyLimits): Answer<void>
  /** Makes a streamed chat or completions answer report its usage. */
  askForUsage(): void
  /** Removes the client's copies of these headers. */
  dropClientHeaders(names: readonly string[]): void
  setUpstreamHeader(name: string, value: string): void
  /** Sets response headers. Of the reports in one group, the one with the least remaining is sent. */
  report(group: string, remaining: number, headers: Readonly<Record<string, string>>): void
  /** Calls back if the client leaves. Returns a function that cancels this. */
  onLeave(listener: () => void): () => void
  /** Hands over a ticket, to be settled when the call ends. */
  attach(ticket: Ticket): void
}

export interface Rejection {
  readonly status: number
  /** Shown to the client, so it never holds a key. */
  readonly message: string
  readonly retryAfterSeconds?: number
  /** Waiting will not help soon, so an SDK should give up at once. */
  readonly isFinal?: boolean
  readonly headers?: Readonly<Record<string, string>>
  /** A JSON body to send in place of the API's error shape. */
  readonly body?: string
}

export interface Filter {
  /** `request` filters run first of all; `token` filters after authentication. */
  readonly stage: 'request' | 'token'
  admit(call: Call): Answer<Rejection | undefined>
}

/** Turns a ledger's decision into response headers and a rejection. */
export interface Presenter {
  /** For a shadow denial too. */
  allow(call: Call, holds: readonly Hold[], decision: Grant | Denial): void
  reject(call: Call, holds: readonly Hold[], denial: Denial): Rejection
  storeFailure(call: Call): Rejection
}

export type Ending =
  /** A later filter refused the request, or the client left before it was forwarded. */
  | { readonly kind: 'turned_away' }
  | { readonly kind: 'never_reached' }
  /** The upstream had the request, then timed out or reset. */
  | { readonly kind: 'unanswered' }
  /** The client left, and no answer came within the lease. */
  | { readonly kind: 'orphaned' }
  | { readonly kind: 'reported'; readonly usage: Usage }
  | {
      readonly kind: 'answered'
      readonly succeeded: boolean
      /** A stream was stopped while it was being generated. */
      readonly interrupted: boolean
      readonly reading: Reading
    }

/** An admitted call's claim on its budgets. */
export interface Ticket {
  readonly leaseMs: number
  /** The client has left. The provider may keep working for long. */
  freeSlots(): void
  /** The first ending settles the holds. Usage that turns up later is charged on top. */
  settle(ending: Ending): void
}

/** Longer waits are not worth an SDK's sleep. */
export const LONGEST_RETRY_SECONDS = 60

export const STORE_FAILURE: Rejection = {
  status: 503,
  message: 'The rate limit store is unavailable. Try again shortly.',
  retryAfterSeconds: 1
}
