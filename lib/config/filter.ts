import type { rateLimit, tokenRateLimit } from '../../schemas/filters.js'
import { filterSchemas, filterType } from '../../schemas/options.js'
import type { Checked } from '../../schemas/types.js'
import { readBackend, type BackendConfig } from './backend.js'
import { copyConfig, expandEnv, type Environment } from './env.js'
import { formatPath, type Place } from './place.js'
import { readTokenLimit, type TokenLimitConfig } from './token-limit.js'
import { validate } from './validate.js'

export interface RateLimitConfig {
  readonly type: 'rate_limit'
  readonly name: string | undefined
  readonly backend: BackendConfig
  readonly mode: 'global' | 'per_ip'
  readonly ratePerSecond: number
  readonly burst: number
  readonly ipv6Prefix: number
  readonly shadow: boolean
  readonly maxKeys: number
}

export type FilterConfig = RateLimitConfig | TokenLimitConfig

export interface Surroundings {
  /** Where `${NAME}` is looked up. Undefined when the caller has expanded it already. */
  readonly env: Environment | undefined
  /** Whether a backend without an address has the host's client to use. */
  readonly hasHostClient: boolean
}

/** Checks one filter block and turns it into its normal form, or reports its faults to `place`. */
export function readFilter(
  block: unknown,
  place: Place,
  surroundings: Surroundings
): FilterConfig | undefined {
  const { env, hasHostClient } = surroundings
  const expandedPaths = new Set<string>()
  const copy = copyConfig(block, place, (text, textPlace) => {
    const expanded = env ? expandEnv(text, textPlace, env) : text
    if (expanded !== text) expandedPaths.add(formatPath(textPlace.path))
    return expanded
  })

  validate(filterType, copy, place, expandedPaths)
  if (place.hasOwnFault || !place.at('filter').isSound) return undefined
  const written = copy as Checked<typeof rateLimit> | Checked<typeof tokenRateLimit>
  validate(filterSchemas[written.filter], written, place, expandedPaths)

  const config =
    written.filter === 'rate_limit'
      ? readRateLimit(written, place, hasHostClient)
      : readTokenLimit(written, place, hasHostClient)
  return place.isSound ? config : undefined
}

function readRateLimit(
  written: Checked<typeof rateLimit>,
  place: Place,
  hasHostClient: boolean
): RateLimitConfig {
  const backendPlace = place.at('backend')
  const backend = readBackend(backendPlace.isSound ? written.backend : undefined, backendPlace, hasHostClient)
  if (backend.store) place.refuse(written, ['scope'], 'local contradicts a shared backend; remove one')
  return {
    type: 'rate_limit',
    name: written.name,
    backend,
    mode: written.mode,
    ratePerSecond: written.rate,
    burst: written.burst,
    ipv6Prefix: written.ipv6_prefix_len,
    shadow: written.shadow,
    maxKeys: written.max_keys
  }
}
