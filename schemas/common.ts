export const name = { type: 'string', minLength: 1, maxLength: 128 } as const

export const duration = {
  type: 'string',
  pattern: '^0*[1-9][0-9]{0,11}(ms|s|m|h|d)$',
  expected: 'a duration: a whole number above 0 followed by ms, s, m, h or d, such as "90m"'
} as const

export const headerName = {
  type: 'string',
  pattern: "^[!#$%&'*+.^_`|~0-9A-Za-z-]+$",
  expected: 'a header name'
} as const

export const headerValues = {
  type: 'object',
  propertyNames: headerName,
  additionalProperties: {
    type: 'string',
    pattern: '^[\\t\\x20-\\x7e\\x80-\\xff]*$',
    expected: 'a header value on one line, in Latin-1'
  }
} as const

export const positiveNumber = { type: 'number', exclusiveMinimum: 0 } as const

export const count = { type: 'integer', minimum: 1, maximum: 9007199254740992 } as const

export const ipv6Prefix = { type: 'integer', minimum: 1, maximum: 128 } as const

export const stringList = { type: 'array', minItems: 1, items: { type: 'string', minLength: 1 } } as const
