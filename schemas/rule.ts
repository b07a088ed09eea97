import { budget, budgetFields, reservationTimeout } from './budget.js'
import { count, duration, headerName, headerValues, name, positiveNumber, stringList } from './common.js'
import { key } from './key.js'

const rate = { type: 'number', minimum: 0 } as const

/** One figure for each type of token. */
export const byTokenType = {
  type: 'object',
  additionalProperties: false,
  properties: { input: rate, cached_input: rate, cache_write: rate, output: rate, reasoning: rate }
} as const

export const match = {
  type: 'object',
  description: 'Every condition given must hold. Without it the rule takes every request.',
  additionalProperties: false,
  properties: {
    headers: headerValues,
    attributes: { type: 'object', additionalProperties: { anyOf: [{ type: 'string' }, stringList] } },
    models: { ...stringList, description: 'Model names; `*` stands for any text.' },
    methods: {
      ...stringList,
      items: { type: 'string', pattern: '^[A-Za-z-]+$', expected: 'an HTTP method, such as POST' }
    },
    paths: {
      ...stringList,
      items: { type: 'string', pattern: '^[/*]', expected: 'a path that starts with / or *' },
      description: 'Whole paths; `*` stands for any text.'
    },
    cel: { type: 'string', minLength: 1, description: 'A CEL expression that gives a bool.' }
  }
} as const

export const estimation = {
  type: 'object',
  additionalProperties: false,
  required: ['strategy'],
  properties: {
    strategy: {
      type: 'string',
      enum: ['fixed', 'max_tokens', 'input_plus_max_tokens', 'model_scaled', 'adaptive']
    },
    multiplier: { ...positiveNumber, default: 1 },
    fallback_estimate: { ...count, minimum: 0 },
    bytes_per_token: positiveNumber,
    model_multipliers: { type: 'object', additionalProperties: positiveNumber },
    default_multiplier: positiveNumber
  }
} as const

const tier = {
  type: 'object',
  additionalProperties: false,
  required: ['capacity', 'action'],
  properties: {
    capacity: positiveNumber,
    action: {
      type: 'object',
      additionalProperties: false,
      required: ['type'],
      properties: { type: { type: 'string', enum: ['inject', 'deny'] }, headers: headerValues }
    }
  }
} as const

const overQuota = {
  type: 'object',
  description: 'For soft enforcement: the headers that tell the upstream that a request is over budget.',
  additionalProperties: false,
  properties: {
    headers: headerValues,
    include_remaining: { type: 'boolean', default: false },
    include_used: { type: 'boolean', default: false },
    remaining_header: headerName,
    used_header: headerName
  }
} as const

export const rule = {
  type: 'object',
  additionalProperties: false,
  required: ['name'],
  properties: {
    name,
    match,
    key,
    ...budgetFields,
    budgets: { type: 'array', minItems: 1, maxItems: 32, items: budget },
    reserved_tokens: { ...count, description: 'A fixed estimate.' },
    estimation,
    reservation_timeout: { ...reservationTimeout, default: '30s' },
    weights: byTokenType,
    tiers: { type: 'array', minItems: 1, items: tier },
    enforcement: { type: 'string', enum: ['hard', 'soft', 'shadow'], default: 'hard' },
    over_quota: overQuota,
    max_wait: { ...duration, description: 'How long a request that will soon fit may wait.' },
    max_waiting: { ...count, default: 1000, description: 'How many requests may wait at once.' },
    clamp_max_tokens: {
      type: 'object',
      description: "Lower a request's output cap to what the budget has left.",
      additionalProperties: false,
      properties: {
        min: { ...count, default: 1, description: 'Refuse rather than go below this cap.' },
        default: { ...count, default: 4096, description: 'The cap for a request that has none.' }
      }
    }
  }
} as const
