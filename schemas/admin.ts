import { duration } from './common.js'

const text = { type: 'string' } as const
const number = { type: 'number' } as const
const texts = { type: 'array', items: text } as const
const amount = { type: 'number', minimum: 0, description: "In the budget's unit: dollars for usd." } as const

/** An object with exactly these fields. */
function record<const Fields extends object>(
  properties: Fields
): { type: 'object'; additionalProperties: false; required: (keyof Fields & string)[]; properties: Fields } {
  const required = Object.keys(properties) as (keyof Fields & string)[]
  return { type: 'object', additionalProperties: false, required, properties }
}

const scope = { type: 'string', enum: ['rule', 'filter', 'level'] } as const
const partValue = { type: ['string', 'null'] } as const

const key = {
  type: 'object',
  description: 'The key parts as a request has them. `null` stands for requests that lack the part.',
  additionalProperties: false,
  properties: {
    subject: partValue,
    model: partValue,
    ip: partValue,
    headers: { type: 'object', additionalProperties: partValue },
    attributes: { type: 'object', additionalProperties: { anyOf: [text, texts, { type: 'null' }] } }
  }
} as const

export const budgetQuery = {
  type: 'object',
  additionalProperties: false,
  required: ['rule'],
  properties: {
    rule: text,
    filter: { ...text, description: 'Needed when several filters have a rule of this name.' },
    budget: { ...text, description: 'Needed to change a budget that is shared beyond this key or rule.' },
    scope: { ...scope, description: 'Needed when, say, a level and a budget of the filter have one name.' },
    key
  }
} as const

export const usageChange = {
  ...budgetQuery,
  required: ['rule', 'used'],
  properties: { ...budgetQuery.properties, used: amount }
} as const

export const overrideChange = {
  ...budgetQuery,
  required: ['rule', 'capacity', 'expires_in'],
  properties: { ...budgetQuery.properties, capacity: amount, expires_in: duration }
} as const

const budgetSummary = {
  name: text,
  scope,
  unit: { type: 'string', enum: ['tokens', 'input_tokens', 'output_tokens', 'requests', 'usd'] },
  algorithm: { type: 'string', enum: ['sliding_window', 'token_bucket', 'calendar', 'concurrency'] },
  renewal: { ...text, description: 'How the budget comes back, in words.' },
  keyed_by: { ...texts, description: 'Such as subject or attributes.team. Empty when all callers share it.' }
} as const

const capacityTable = record({
  by: text,
  values: { type: 'object', additionalProperties: number },
  default: { type: ['number', 'null'] }
})

export const ruleSummary = record({
  filter: text,
  rule: text,
  enforcement: { type: 'string', enum: ['hard', 'soft', 'shadow'] },
  backend: { type: 'string', enum: ['memory', 'valkey'] },
  key_parts: {
    type: 'array',
    description: 'All that a look-up needs. An optional part may be null.',
    items: record({ name: text, optional: { type: 'boolean' } })
  },
  budgets: {
    type: 'array',
    items: record({ ...budgetSummary, capacity: { anyOf: [number, capacityTable] } })
  }
})

export const ruleList = record({ rules: { type: 'array', items: ruleSummary } })

export const budgetReading = record({
  ...budgetSummary,
  key_id: { ...text, description: 'Stands for the key in the log.' },
  capacity: { ...number, description: 'The capacity in force, override included.' },
  configured_capacity: number,
  used: number,
  held: { ...number, description: 'Reserved by calls in flight.' },
  remaining: { ...number, description: 'Negative in debt.' },
  resets_in_ms: { ...number, description: 'Until the whole capacity is back, if nothing more is used.' },
  override: { anyOf: [record({ capacity: number, expires_in_ms: number }), { type: 'null' }] }
})

export const keyReport = record({
  budgets: { type: 'array', items: budgetReading },
  unresolved: {
    type: 'array',
    description: 'The budgets that the key parts given do not lead to.',
    items: record({ name: text, scope, missing: texts, message: text })
  }
})

export const activityQuery = {
  type: 'object',
  properties: { rule: { ...text, description: 'The rule whose history is wanted.' } }
} as const

export const activityReport = record({
  replica: text,
  times: { type: 'array', items: number, description: 'When each step ended, in Unix milliseconds.' },
  step_ms: number,
  series: {
    type: 'object',
    description: 'For the rule asked for: what each figure grew by in each step.',
    additionalProperties: { type: 'array', items: number }
  },
  rules: {
    type: 'array',
    description: 'Sums over all the steps, for the rules that had traffic.',
    items: record({ rule: text, admitted: number, denied: number, shadow_denied: number })
  }
})

export const adminError = record({ code: text, message: text })
