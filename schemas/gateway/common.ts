export const text = { type: 'string', minLength: 1 } as const
export const texts = { type: 'array', items: text } as const
export const flag = { type: 'boolean' } as const
export const off = { type: 'boolean', default: false } as const
export const on = { type: 'boolean', default: true } as const
export const port = { type: 'integer', minimum: 0, maximum: 65535 } as const
export const milliseconds = { type: 'integer', minimum: 1, maximum: 2147483646 } as const
export const weight = { type: 'integer', minimum: 0, maximum: 65535 } as const

/** Text that is also sent in a header. */
export const line = {
  type: 'string',
  pattern: '^[^\\x00-\\x1f\\x7f]+$',
  expected: 'text on one line, not empty'
} as const

export const path = { type: 'string', pattern: '^/', expected: 'a path that starts with /' } as const

export const method = {
  type: 'string',
  pattern: '^[A-Za-z-]+$',
  expected: 'an HTTP method, such as POST'
} as const

const HOST = '([\\w.-]+|\\[[0-9A-Fa-f:.]+\\])'

export const hostName = {
  type: 'string',
  pattern: `^${HOST}$`,
  expected: 'a host name or address, without a scheme or port'
} as const

export const hostAndPort = {
  type: 'string',
  pattern: `^${HOST}(:\\d{1,5})?$`,
  expected: 'host:port, without a scheme'
} as const

/** A list whose items are checked one by one, so that a fault in one hides none in the others. */
export const children = { type: 'array' } as const

/** A field that changes nothing here. */
export const ignored = { description: 'Accepted and not used.' } as const

/** A field of the format that cannot be honoured. It may still be empty, or have a value that asks for nothing. */
export function unsupported(what: string, ...harmless: unknown[]): { readonly description: string } {
  const schema = {
    description: `Not supported: ${what}.`,
    enum: [null, [], {}, ...harmless],
    expected: `nothing, because this gateway does not support ${what}`
  }
  return schema
}

/** Top-level fields that only hold YAML anchors. */
export const anchorHolders = { '^x-': {} } as const
