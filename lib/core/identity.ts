import type { Attributes, Identity } from './call.js'

export const NO_IDENTITY: Identity = { subject: undefined, attributes: Object.create(null) as Attributes }

/** Takes what the host's `subject` and `attributes` returned. */
export function toIdentity(subject: unknown, attributes: unknown): Identity {
  return { subject: toText(subject, 'The subject'), attributes: toAttributes(attributes) }
}

function toAttributes(written: unknown): Attributes {
  if (written === undefined || written === null) return NO_IDENTITY.attributes
  if (typeof written !== 'object')
    throw new TypeError(`The attributes must be an object, not a ${typeof written}`)
  const attributes = Object.create(null) as Record<string, string | string[]>
  for (const [name, value] of Object.entries(written)) {
    const label = `The attribute "${name}"`
    const text = Array.isArray(value)
      ? value.flatMap((item) => toText(item, label) ?? [])
      : toText(value, label)
    if (text?.length) attributes[name] = text
  }
  return attributes
}

function toText(value: unknown, label: string): string | undefined {
  if (typeof value === 'string') return value.trim() === '' ? undefined : value
  if (value === undefined || value === null) return undefined
  if (Number.isFinite(value) || typeof value === 'boolean' || typeof value === 'bigint')
    return `${value as number}`
  // As text, every object would be the same caller: "[object Object]".
  throw new TypeError(`${label} must be text or a number, but its type is ${typeof value}`)
}
