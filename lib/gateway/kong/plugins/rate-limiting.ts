import { rateLimiting, type redis } from '../../../../schemas/gateway/kong-plugins.js'
import type { Checked } from '../../../../schemas/types.js'
import { MEMORY_BACKEND, readBackend } from '../../../config/backend.js'
import type { Call, Presenter } from '../../../core/call.js'
import type { Denial, Grant } from '../../../ledger/ledger.js'
import { RequestLimit } from '../../../rate-limit/request-limit.js'
import type { Exchange } from '../../serve/exchange.js'
import { callerOf, redisBackend } from './counting.js'
import { plugin } from './plugin.js'

type Config = Checked<typeof rateLimiting>

const PERIODS = ['second', 'minute', 'hour', 'day', 'month', 'year'] as const
const MAX_KEYS = 1_000_000

export const readRateLimiting = plugin(rateLimiting, (config, site) => {
  const { place, targetScope } = site
  const periods = PERIODS.filter((period) => config[period] !== undefined)
  if (periods.length === 0) place.fault(`needs at least one of ${PERIODS.join(', ')}`)
  periods.forEach((period, index) => {
    const shorter = periods[index - 1]
    if (shorter && config[period]! < config[shorter]!)
      place.at(period).fault(`is lower than the limit for "${shorter}"`)
  })
  const keyOf = callerOf(config.limit_by, config, place)
  const backend =
    config.policy === 'redis'
      ? readBackend(
          redisBackend(redisSettings(config), config.fault_tolerant, site),
          place.at('redis'),
          false
        )
      : MEMORY_BACKEND

  return {
    async build({ filters, engine, shared }) {
      // As in Kong, a consumer's or group's instance counts where the others on its route and service do.
      const source = await filters.budgets.source(`rate-limiting@${targetScope}`, backend, place)
      const counters = `${source.filterId} ${config.limit_by} ${config.policy}`
      const store = JSON.stringify(backend.store)
      if (shared(counters, () => store) !== store) {
        place.fault(
          'counts where another rate-limiting on its route and service does, so it needs the same Redis settings'
        )
      }
      const limits = periods.map((period) => ({
        capacity: config[period]!,
        budget: shared(`${counters} ${period}`, () =>
          source.open(config.limit_by, period, {
            unit: 'requests',
            algorithm: { kind: 'calendar', period, timeZone: 'UTC' },
            maxKeys: MAX_KEYS,
            maxReservations: Number.MAX_SAFE_INTEGER,
            leaseMs: 1000
          })
        )
      }))
      const filter = new RequestLimit({
        source,
        metrics: engine.metrics,
        limits,
        keyOf: (call) => keyOf(call as Exchange),
        shadow: false,
        presenter: presenter(config, periods)
      })
      return [
        {
          admit: (exchange) => filter.admit(exchange),
          explain: () =>
            periods.map((period) => `${config[period]} requests per ${period}, by ${config.limit_by}`)
        }
      ]
    }
  }
})

/** The older flat `redis_host` and its like stand in for the fields of `redis`. */
function redisSettings(config: Config): Checked<typeof redis> {
  const flat = Object.entries(config).filter(([field]) => field.startsWith('redis_'))
  return {
    ...config.redis,
    ...Object.fromEntries(flat.map(([field, value]) => [field.slice('redis_'.length), value]))
  }
}

function presenter(config: Config, periods: readonly string[]): Presenter {
  const names = periods.map(
    (period) => [`x-ratelimit-limit-${period}`, `x-ratelimit-remaining-${period}`] as const
  )

  /** Returns the seconds until the tightest period ends. */
  function report(call: Call, { standings }: Grant | Denial): number {
    const headers: Record<string, string> = {}
    let tightest = standings[0]!
    standings.forEach((standing, index) => {
      const [limit, remaining] = names[index]!
      headers[limit] = String(standing.capacity)
      headers[remaining] = String(Math.max(0, standing.remaining))
      if (Math.max(0, standing.remaining) <= Math.max(0, tightest.remaining)) tightest = standing
    })
    const resetSeconds = Math.max(1, Math.ceil(tightest.resetMs / 1000))
    headers['ratelimit-limit'] = String(tightest.capacity)
    headers['ratelimit-remaining'] = String(Math.max(0, tightest.remaining))
    headers['ratelimit-reset'] = String(resetSeconds)
    if (!config.hide_client_headers) call.report('rate-limiting', 0, headers)
    return resetSeconds
  }

  return {
    allow: (call, _holds, decision) => void report(call, decision),
    reject(call, _holds, denial) {
      const resetSeconds = report(call, denial)
      const refusal = (call as Exchange).refusal(config.error_code, config.error_message)
      return config.hide_client_headers ? refusal : { ...refusal, retryAfterSeconds: resetSeconds }
    },
    storeFailure: (call) => (call as Exchange).refusal(500, 'An unexpected error occurred')
  }
}
