import { headerName, ipv6Prefix, name } from './common.js'

const dimensionName = { type: 'string', enum: ['global', 'authenticated_subject', 'ip', 'model'] } as const

const missing = {
  type: 'string',
  enum: ['reject', 'fallback'],
  description: 'What to do when the value is absent: refuse the request, or leave this part out of the key.'
} as const

const ipFields = {
  header: { ...headerName, description: 'A forwarding header to read instead of the peer address.' },
  trusted_hops: {
    type: 'integer',
    minimum: 0,
    description: 'Entries of that header to skip from the right.'
  },
  ipv6_prefix: { ...ipv6Prefix, description: 'Group IPv6 addresses by this prefix length.' }
} as const

const dimensionFields = {
  header: {
    description: 'Key by this request header.',
    anyOf: [
      headerName,
      {
        type: 'object',
        additionalProperties: false,
        required: ['name'],
        properties: { name: headerName, missing }
      }
    ]
  },
  attribute: { ...name, description: 'Key by this trusted attribute.' },
  model: {
    type: 'object',
    description: 'Key by model.',
    additionalProperties: false,
    properties: { header: { ...headerName, description: 'A trusted header that names the model.' } }
  },
  ip: { type: 'object', description: 'Key by address.', additionalProperties: false, properties: ipFields },
  type: {
    type: 'string',
    enum: ['global', 'authenticated_subject', 'ip', 'model', 'header', 'attribute'],
    description: 'The tagged spelling of a dimension.'
  },
  name: { ...name, description: 'The header or attribute of a tagged dimension.' },
  trusted_hops: ipFields.trusted_hops,
  ipv6_prefix: ipFields.ipv6_prefix,
  missing
} as const

export const dimension = {
  anyOf: [dimensionName, { type: 'object', additionalProperties: false, properties: dimensionFields }]
} as const

const dimensions = { type: 'array', minItems: 1, items: dimension } as const

export const key = {
  description: 'What splits a budget: one dimension, a list of them, or `{ dimensions, missing }`.',
  anyOf: [
    dimensionName,
    dimensions,
    { type: 'object', additionalProperties: false, properties: { ...dimensionFields, dimensions } }
  ]
} as const
