export interface MetricDefinition {
  readonly name: string
  readonly labels: readonly string[]
  readonly help: string
}

function counter<const Labels extends readonly string[]>(
  stem: string,
  labels: Labels,
  help: string
): MetricDefinition & { labels: Labels } {
  return { name: `praxis_trl_${stem}_total`, labels, help }
}

export const COUNTERS = {
  limited: {
    name: 'praxis_rate_limit_limited_total',
    labels: ['shadow'],
    help: 'Requests over a rate_limit.'
  },
  requests: counter('requests', ['rule', 'result'], 'Budget decisions.'),
  unauthenticated: counter('unauthenticated', ['rule'], 'Requests refused for want of a trusted identity.'),
  reserved: counter('tokens_reserved', ['rule'], 'Estimated tokens held at admission.'),
  reconciled: counter('tokens_reconciled', ['rule'], 'Weighted tokens charged at settlement.'),
  refunded: counter('tokens_refunded', ['rule'], 'Tokens by which estimates were too high.'),
  overage: counter('tokens_overage', ['rule'], 'Tokens by which estimates were too low.'),
  reservations: counter('reservations', ['rule', 'result'], 'Reservations that ended.'),
  tier_activations: counter('soft_tier_activations', ['rule', 'capacity'], 'Requests on which a tier fired.'),
  backend_errors: counter(
    'backend_errors',
    ['rule', 'backend', 'error'],
    'Failed admissions and lost settlements.'
  ),
  backend_reconciliation: counter(
    'backend_reconciliation',
    ['rule', 'backend', 'result'],
    'Settlements that the store confirmed.'
  ),
  fail_open: counter(
    'fail_open_admissions',
    ['rule', 'backend', 'outcome'],
    'Requests admitted while the store was down.'
  ),
  sentinel_discovery: counter(
    'sentinel_discovery',
    ['phase', 'result'],
    'Look-ups of the primary through Sentinel.'
  ),
  sentinel_failover: counter('sentinel_failover', ['outcome'], 'Recoveries from the loss of a primary.'),
  usage_tokens: counter('usage_tokens', ['rule', 'type'], 'Unweighted tokens used, by type.'),
  usage_missing: counter(
    'usage_missing',
    ['rule', 'reason'],
    'Calls charged without a final count from the provider.'
  ),
  shadow_denials: counter('shadow_denials', ['rule'], 'Requests that a shadow rule would have refused.')
} as const

export const GAUGES = {
  remaining: {
    name: 'praxis_trl_budget_remaining',
    labels: ['rule', 'algorithm'],
    help: 'What the key of the latest decision had left.'
  },
  remaining_by_budget: {
    name: 'praxis_trl_budget_remaining_by_budget',
    labels: ['rule', 'budget', 'unit'],
    help: 'What the key of the latest decision had left in each budget of a rule.'
  },
  reservations: { name: 'praxis_trl_reservations_active', labels: ['rule'], help: 'Open reservations.' },
  keys: { name: 'praxis_trl_active_keys', labels: ['rule'], help: 'Keys that the backend retains.' }
} as const
