import { createHash } from 'node:crypto'
import type { KeyPart } from '../config/key.js'
import { addressKey } from '../core/address.js'
import type { CallFacts } from '../core/call.js'

export const LONGEST_KEY_PART = 2048

/** A longer key is kept as its hash, so that the key cap bounds memory. */
const LONGEST_PLAIN_KEY = 160

export type KeyFacts = Pick<CallFacts, 'headers' | 'firstHeader' | 'ip' | 'identity' | 'model'>

export interface KeyFailure {
  readonly part: KeyPart
  readonly problem: 'missing' | 'invalid'
}

/**
 * Each value is written with its length, so that parts cannot run together.
 * Stored usage is found by this text, so its form never changes.
 */
export function resolveKey(parts: readonly KeyPart[], facts: KeyFacts): string | KeyFailure {
  let key = ''
  for (const part of parts) {
    const value = partValue(part, facts)
    if (!value) {
      if (part.optional) continue
      return { part, problem: 'missing' }
    }
    if (typeof value !== 'string' || value.length > LONGEST_KEY_PART) return { part, problem: 'invalid' }
    key += `${part.label}=${value.length}:${value};`
  }
  return key.length > LONGEST_PLAIN_KEY ? createHash('sha256').update(key).digest('base64url') : key
}

function partValue(part: KeyPart, facts: KeyFacts): string | readonly string[] | undefined {
  switch (part.kind) {
    case 'subject':
      return facts.identity.subject
    case 'header':
      return facts.firstHeader(part.name)?.trim()
    case 'attribute': {
      const value = facts.identity.attributes[part.name]
      return value?.length === 1 ? value[0] : value
    }
    case 'model':
      // Some providers ignore letter case, which must not give a fresh budget.
      return ((part.header && facts.firstHeader(part.header)?.trim()) || facts.model)?.toLowerCase()
    case 'ip': {
      const forwarded = part.header === undefined ? undefined : facts.headers[part.header]
      const address =
        forwarded === undefined
          ? facts.ip
          : String(forwarded)
              .split(',')
              .at(-1 - part.trustedHops)
      return addressKey(address?.trim(), part.ipv6Prefix)
    }
  }
}
