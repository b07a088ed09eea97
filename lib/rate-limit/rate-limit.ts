import type { Clock } from '../clock.js'
import type { RateLimitConfig } from '../config/filter.js'
import { addressKey } from '../core/address.js'
import type { BudgetSource, Services } from '../core/services.js'
import { LONGEST_RETRY_SECONDS, STORE_FAILURE, type Call, type Filter, type Presenter } from '../core/call.js'
import type { Denial, Grant } from '../ledger/ledger.js'
import { RequestLimit } from './request-limit.js'

/** The `rate_limit` filter: one token bucket for everyone, or one for each address. */
export function createRateLimit(config: RateLimitConfig, source: BudgetSource, services: Services): Filter {
  const budget = source.open('', config.mode, {
    unit: 'requests',
    algorithm: { kind: 'token_bucket', refillPerSecond: config.ratePerSecond },
    maxKeys: config.maxKeys,
    // Its charges are final, so nothing is ever open or leased.
    maxReservations: Number.MAX_SAFE_INTEGER,
    leaseMs: 1000
  })
  return new RequestLimit({
    source,
    metrics: services.metrics,
    limits: [{ budget, capacity: config.burst }],
    keyOf: config.mode === 'global' ? () => '' : (call) => addressKey(call.ip, config.ipv6Prefix),
    shadow: config.shadow,
    presenter: bucketPresenter(config, services.clock)
  })
}

function bucketPresenter({ burst, ratePerSecond }: RateLimitConfig, clock: Clock): Presenter {
  const limit = String(burst)

  /** Returns the seconds until the next token is there. */
  function report(call: Call, decision: Grant | Denial): number {
    // A full table has no bucket to give.
    const tokens =
      decision.refusal?.reason === 'key_capacity' ? 0 : Math.max(0, decision.standings[0]!.remaining)
    const waitSeconds = Math.max(0, 1 - tokens) / ratePerSecond
    const nextToken = clock.wallNow() / 1000 + waitSeconds
    call.report('rate', decision.admitted ? tokens : tokens - 1, {
      'x-ratelimit-limit': limit,
      'x-ratelimit-remaining': String(Math.floor(tokens)),
      'x-ratelimit-reset': String(tokens >= 1 ? Math.floor(nextToken) : Math.ceil(nextToken))
    })
    return waitSeconds
  }

  return {
    allow: (call, _holds, decision) => void report(call, decision),
    reject(call, _holds, denial) {
      const retryAfterSeconds = Math.max(1, Math.ceil(report(call, denial)))
      return {
        status: 429,
        message: `Too many requests. Try again in ${retryAfterSeconds} s.`,
        retryAfterSeconds,
        isFinal: retryAfterSeconds > LONGEST_RETRY_SECONDS
      }
    },
    storeFailure: () => STORE_FAILURE
  }
}
