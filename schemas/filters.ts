import { backend } from './backend.js'
import { budget, level } from './budget.js'
import { count, ipv6Prefix, name, positiveNumber } from './common.js'
import { key } from './key.js'
import { byTokenType, rule } from './rule.js'

const filterName = { ...name, description: "Identifies the filter's stored usage." } as const

export const rateLimit = {
  type: 'object',
  additionalProperties: false,
  required: ['filter', 'mode', 'rate', 'burst'],
  properties: {
    filter: { const: 'rate_limit' },
    name: filterName,
    mode: { type: 'string', enum: ['global', 'per_ip'] },
    rate: { ...positiveNumber, description: 'Requests per second.' },
    burst: { type: 'integer', minimum: 1, maximum: 4294967295 },
    ipv6_prefix_len: { ...ipv6Prefix, default: 128 },
    shadow: { type: 'boolean', default: false, description: 'Count, but reject nothing.' },
    max_keys: { ...count, maximum: 10000000, default: 200000 },
    scope: { type: 'string', enum: ['local'] },
    backend
  }
} as const

export const tokenRateLimit = {
  type: 'object',
  additionalProperties: false,
  required: ['filter', 'rules'],
  properties: {
    filter: { const: 'token_rate_limit' },
    name: filterName,
    rules: { type: 'array', minItems: 1, items: rule, description: 'The first rule that matches applies.' },
    on_no_match: { type: 'string', enum: ['allow', 'reject'], default: 'allow' },
    key,
    budgets: { type: 'array', maxItems: 32, items: budget, description: 'Budgets that every rule draws on.' },
    hierarchy: { type: 'array', minItems: 1, maxItems: 3, items: level },
    backend,
    default_weights: byTokenType,
    prices: {
      type: 'object',
      description: 'US dollars per million tokens, by model name or glob.',
      additionalProperties: { ...byTokenType, required: ['input', 'output'] }
    },
    price_provider: { ...name, description: 'Whose list prices apply to models that `prices` leaves out.' },
    max_keys: { ...count, maximum: 10000000, default: 100000 },
    max_reservations: { ...count, default: 200000 },
    max_body_bytes: { ...count, maximum: 536870912, default: 67108864 },
    max_buffered_bytes: { ...count, default: 1073741824 },
    allow_unmetered: {
      type: 'array',
      items: { type: 'string', enum: ['batch', 'background', 'websocket', 'session'] }
    },
    include_usage: {
      type: 'boolean',
      default: true,
      description: 'Ask streamed chat calls to report usage.'
    },
    missing_usage: { type: 'string', enum: ['observed', 'estimate'], default: 'observed' },
    log_level: {
      type: 'string',
      enum: ['trace', 'debug', 'info', 'warn', 'error', 'silent'],
      default: 'info'
    },
    usage_records: {
      type: 'object',
      description: 'Append a record of each forwarded call to a Valkey stream.',
      additionalProperties: false,
      properties: {
        stream: { ...name, default: 'usage' },
        max_length: { ...count, default: 1000000 },
        identity: { type: 'boolean', default: false, description: 'Include the subject and attributes.' }
      }
    },
    use_token_quota: { type: 'boolean', description: 'Only `false`: usage is read from the response.' }
  }
} as const
