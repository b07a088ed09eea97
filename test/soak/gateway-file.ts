export const TENANTS = ['ada', 'bo', 'cy', 'di', 'ed']
export const WEIGHTS = { input: 1, cached_input: 0.25, cache_write: 2, output: 3, reasoning: 4 }
/** Dollars per million tokens. */
export const PRICES = { input: 2, cached_input: 0.5, cache_write: 3, output: 8, reasoning: 8 }
export const REFILL_PER_SECOND = 0.5
export const BURST = 4e8
/** Each tenant's tokens under the rule `scarce`: about nine calls. */
export const POT = 12_000

/** It is noon there, so no day turns during a run. */
const offset = new Date().getUTCHours() - 12
const timezone = `Etc/GMT${offset < 0 ? '' : '+'}${offset}`

/** Every algorithm, with room for a whole run. */
const ampleBudgets = (edition) => [
  { name: 'window', algorithm: 'sliding_window', window: `${1 + (edition % 2)}d`, capacity: 1e10 + edition },
  { name: 'bucket', algorithm: 'token_bucket', refill_rate: REFILL_PER_SECOND, capacity: 4e8 },
  { name: 'money', algorithm: 'calendar', period: 'day', timezone, unit: 'usd', capacity: 1e6 + edition },
  { name: 'calls', algorithm: 'sliding_window', window: '1d', unit: 'requests', capacity: 1e9 },
  { name: 'slots', algorithm: 'concurrency', capacity: 10_000 }
]

const RULES = {
  ample: {},
  narrow: {
    max_wait: '200ms',
    extra: [{ name: 'turn', key: 'global', algorithm: 'concurrency', capacity: 1 }]
  },
  spent: { extra: [{ name: 'crumb', algorithm: 'sliding_window', window: '1d', capacity: 1 }] },
  scarce: { extra: [{ name: 'pot', algorithm: 'sliding_window', window: '1d', capacity: POT }] },
  doomed: { reservation_timeout: '2s' }
}

export const RULE_NAMES = Object.keys(RULES)

/** Each edition has other capacities, another window and another order of rules, none of which may cost usage. */
export function gatewayFile({ upstream, backend }, edition = 0) {
  const rules = Object.entries(RULES).map(([name, { extra = [], ...fields }]) => ({
    name,
    match: { headers: { 'x-rule': name } },
    budgets: [...ampleBudgets(edition), ...extra],
    ...fields
  }))
  const service = (name, url, timeoutMs = 120_000) => ({
    name,
    url,
    read_timeout: timeoutMs,
    retries: 1,
    routes: [{ name, paths: [`/${name}`] }]
  })
  const limiter = {
    name: 'models',
    key: 'authenticated_subject',
    backend,
    usage_records: backend && { identity: true },
    default_weights: WEIGHTS,
    prices: { '*': PRICES },
    // Low, so that bytes that are never let go soon turn calls away.
    max_buffered_bytes: 8 * 2 ** 20,
    log_level: 'warn',
    rules: edition % 2 ? rules.reverse() : rules
  }
  const requests = {
    mode: 'per_ip',
    rate: REFILL_PER_SECOND,
    burst: BURST,
    // If it failed closed, it would keep every call from the token filter while the store is down.
    backend: backend?.on_failure === 'open' ? backend : undefined
  }
  return {
    _format_version: '3.0',
    services: [
      service('model', upstream.url),
      service('impatient', upstream.url, 100),
      service('down', upstream.refusingUrl)
    ],
    consumers: TENANTS.map((name) => ({ username: name, keyauth_credentials: [{ key: `${name}-key` }] })),
    plugins: [
      { name: 'key-auth' },
      { name: 'rate_limit', config: requests },
      { name: 'token_rate_limit', config: limiter }
    ]
  }
}
