import type { FastifyRequest } from 'fastify'
import type { Registry } from 'prom-client'
import type { FilterOptions } from '../../schemas/types.js'
import type { Clock } from '../clock.js'
import type { HostClient } from '../engine/ledgers.js'
import type { UsageRecord } from '../core/usage-record.js'
import type { Usage } from '../usage/usage.js'
import type { Closed } from './closed-type.js'

type MaybeAsync<T> = T | PromiseLike<T>
type Scalar = string | number | bigint | boolean

export interface PraxisRateLimitOptions {
  /** The filters of every route in this plugin's scope, in order. */
  filters?: readonly FilterOptions[]
  /** The caller's trusted identity. Runs after the route's own authentication. */
  subject?: (request: FastifyRequest) => MaybeAsync<string | number | bigint | null | undefined>
  /** Other trusted facts about the caller, such as a team or a plan. */
  attributes?: (
    request: FastifyRequest
  ) => MaybeAsync<Readonly<Record<string, Scalar | readonly Scalar[] | null | undefined>> | null | undefined>
  /** Called when a forwarded call has settled. An error in it is logged and changes nothing. */
  onUsage?: (record: UsageRecord, request: FastifyRequest) => unknown
  /** Where the metrics go. The default is prom-client's global registry. */
  registry?: Registry
  /** The ioredis client for a backend without an address. The default is `app.redis`. */
  redis?: HostClient
  /** The source of time for the memory backend, for tests and simulations. */
  clock?: Clock
}

/** `false` exempts a route. Otherwise its filters run after the plugin's, or alone with `inherit: false`. */
export type PraxisRouteConfig = false | Closed<{ filters?: readonly FilterOptions[]; inherit?: boolean }>

export interface PraxisRequest {
  /**
   * Charges this request for a model call that its handler made. Several reports add up.
   * Takes the five counts, or the usage object of a provider's SDK as it is.
   */
  reportUsage(usage: Partial<Usage> | object): void
}

declare module 'fastify' {
  interface FastifyContextConfig {
    praxis?: PraxisRouteConfig
  }

  interface FastifyRequest {
    readonly praxis: PraxisRequest
  }
}
