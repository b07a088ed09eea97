import { duration, headerName, name, positiveNumber } from './common.js'
import { key } from './key.js'

/** The fields that describe one budget, wherever it is written. */
export const budgetFields = {
  algorithm: { type: 'string', enum: ['sliding_window', 'token_bucket', 'calendar', 'concurrency'] },
  capacity: {
    description: 'How much the budget holds, in its unit, or a table of capacities by attribute.',
    anyOf: [
      positiveNumber,
      {
        type: 'object',
        additionalProperties: false,
        required: ['by', 'values'],
        properties: {
          by: name,
          values: { type: 'object', additionalProperties: positiveNumber },
          default: positiveNumber
        }
      }
    ]
  },
  unit: { type: 'string', enum: ['tokens', 'input_tokens', 'output_tokens', 'requests', 'usd'] },
  window: { ...duration, description: 'For sliding_window.' },
  refill_rate: { ...positiveNumber, description: 'For token_bucket: units per second.' },
  period: {
    type: 'string',
    enum: ['second', 'minute', 'hour', 'day', 'week', 'month', 'year'],
    description: 'For calendar.'
  },
  timezone: { ...name, description: 'For calendar: an IANA time zone. The default is UTC.' }
} as const

export const reservationTimeout = {
  ...duration,
  description: 'How long a hold outlives its request or its replica before it counts as orphaned.'
} as const

export const budget = {
  type: 'object',
  additionalProperties: false,
  required: ['name', 'algorithm', 'capacity'],
  properties: { name, key, ...budgetFields }
} as const

export const level = {
  type: 'object',
  additionalProperties: false,
  required: ['level', 'algorithm', 'capacity'],
  properties: {
    level: { type: 'string', enum: ['org', 'team', 'user'] },
    identity_header: { ...headerName, description: 'A trusted header that names the org, team or user.' },
    identity: {
      anyOf: [
        { type: 'string', enum: ['authenticated_subject'] },
        {
          type: 'object',
          additionalProperties: false,
          required: ['attribute'],
          properties: { attribute: name }
        }
      ]
    },
    reservation_timeout: reservationTimeout,
    ...budgetFields
  }
} as const
