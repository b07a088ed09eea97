/** What a gateway file says, whichever format it is in. */
import type { IncomingHttpHeaders } from 'node:http'
import type { RE2JS } from 're2js'
import type { TokenLimitConfig } from '../config/token-limit.js'
import type { Identity, Rejection } from '../core/call.js'
import type { Engine } from '../engine/engine.js'
import type { FilterSet } from '../engine/filter-set.js'
import type { Answer } from '../ledger/ledger.js'
import type { Exchange } from './serve/exchange.js'

export interface Address {
  readonly host: string
  readonly port: number
}

export interface Upstream {
  /** Taken in turn, by weight. */
  readonly targets: readonly { readonly origin: string; readonly weight: number }[]
  /** Without these, the target's own name. */
  readonly hostHeader: string | undefined
  readonly serverName: string | undefined
  readonly verifiesTls: boolean
  readonly connectTimeoutMs: number
  readonly readTimeoutMs: number
  readonly retries: number
}

export interface Service {
  /** Identifies the budgets of its policies. */
  readonly name: string
  readonly upstream: Upstream
  /** Goes before the request's path. */
  readonly path: string
  readonly provider: string | undefined
}

export interface Route {
  /** Identifies the budgets of its policies. */
  readonly name: string
  readonly service: Service | undefined
  readonly stripsPath: boolean
  readonly preservesHost: boolean
  /** Whether the upstream gets `X-Forwarded-*`. */
  readonly announcesClient: boolean
}

export interface RequestHead {
  readonly method: string
  readonly headers: IncomingHttpHeaders
  readonly raw: { readonly rawHeaders: readonly string[] }
}

export type Condition = (request: RequestHead, path: string) => boolean

/** One way to reach a route. */
export interface Matcher {
  readonly route: Route
  /** Every path that matches starts with this. */
  readonly prefix: string
  /** Anchored at the start of the path. */
  readonly pattern: RE2JS | undefined
  readonly conditions: readonly Condition[]
}

export interface Listener {
  readonly name: string
  readonly address: Address | undefined
  /** The first that matches wins. */
  readonly matchers: readonly Matcher[]
}

export interface Group {
  readonly id: string
  readonly name: string
}

export interface Consumer {
  readonly id: string
  readonly username: string | undefined
  readonly customId: string | undefined
  /** In order of name. */
  readonly groups: readonly Group[]
  readonly identity: Identity
  /** What tells the upstream who is calling. */
  readonly headers: Readonly<Record<string, string | undefined>>
}

/** One thing that is done to a request before it is forwarded. */
export interface Step {
  admit(exchange: Exchange): Answer<Rejection | undefined>
  /** Says what the request would meet here. It is called before `admit`, and never shows a key. */
  explain?(exchange: Exchange): Answer<string[]>
}

export interface BuildContext {
  readonly engine: Engine
  readonly filters: FilterSet
  /** Makes something once for a configuration, for the policies that share it. */
  readonly shared: <T>(identity: string, make: () => T) => T
}

/** A plugin instance or a filter. It is built once, however many routes it applies to. */
export interface Policy {
  readonly name: string
  /** The configuration of a `token_rate_limit`. */
  readonly tokenLimit?: TokenLimitConfig
  build(context: BuildContext): Answer<Step[]>
}

/** Where a policy applies. Without a target it is everywhere; without an owner, for everyone. */
export interface Binding {
  readonly policy: Policy
  readonly target: Route | Service | undefined
  readonly owner: Consumer | Group | undefined
  /** Policies run in this order. Of those at one position, only that with the lowest `precedence` runs. */
  readonly position: number
  readonly precedence: number
  /** It runs before the consumer is known, or finds the consumer. */
  readonly isEarly: boolean
}

export interface Description {
  readonly format: 'Kong' | 'Praxis'
  readonly listeners: readonly Listener[]
  readonly consumers: readonly Consumer[]
  readonly bindings: readonly Binding[]
  readonly adminAddress: Address | undefined
  readonly drainTimeoutMs: number | undefined
}
