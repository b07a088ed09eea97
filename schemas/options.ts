import { rateLimit, tokenRateLimit } from './filters.js'

export const filterSchemas = { rate_limit: rateLimit, token_rate_limit: tokenRateLimit } as const

/** Just enough of a filter to choose the schema that checks the rest. */
export const filterType = {
  type: 'object',
  required: ['filter'],
  properties: { filter: { type: 'string', enum: ['rate_limit', 'token_rate_limit'] } }
} as const

const filters = { type: 'array' } as const

/** JSON Schema cannot describe code, so `instanceOf` is our own keyword. */
const callback = { instanceOf: 'function' } as const
const object = { instanceOf: 'object' } as const

export const pluginOptions = {
  type: 'object',
  additionalProperties: false,
  properties: {
    filters,
    subject: callback,
    attributes: callback,
    onUsage: callback,
    registry: object,
    redis: object,
    clock: object,
    // Fastify passes its own options for `register` on to the plugin.
    prefix: {},
    logLevel: {},
    logSerializers: {}
  }
} as const

export const routeConfig = {
  anyOf: [
    { type: 'boolean', enum: [false] },
    { type: 'object', additionalProperties: false, properties: { filters, inherit: { type: 'boolean' } } }
  ]
} as const
