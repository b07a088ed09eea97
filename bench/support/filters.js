// The limits of the end-to-end cases. They are never reached, and give nothing back during a run.
export const REQUESTS = 2_000_000_000
export const TOKENS = 1e12
export const WINDOW_SECONDS = 3600

export const HOURLY = { algorithm: 'sliding_window', window: `${WINDOW_SECONDS}s`, capacity: TOKENS }

export const RATE_LIMIT = { filter: 'rate_limit', mode: 'per_ip', rate: 0.0001, burst: REQUESTS }

/** A budget for each user. */
export function tokenLimit(rule, filter) {
  const rules = [{ name: 'everyone', ...HOURLY, ...rule }]
  return { filter: 'token_rate_limit', key: 'authenticated_subject', rules, ...filter }
}
