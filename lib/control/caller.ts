import { keyPart, type KeyPart } from '../config/key.js'
import type { Attributes } from '../core/call.js'
import { toIdentity } from '../core/identity.js'
import type { Account } from '../ledger/ledger.js'
import { resolveAccount } from '../token-limit/accounts.js'
import { LONGEST_KEY_PART, resolveKey, type KeyFacts } from '../token-limit/key.js'
import type { RuleBudget } from '../token-limit/rule.js'
import { ControlError } from './control-error.js'
import type { KeyReport, PlainKey } from './types.js'

export type Unresolved = KeyReport['unresolved'][number]

/** The path of a part in a plain key: `subject`, `attributes.team`. */
export function partName(part: KeyPart): string {
  return 'name' in part ? `${part.kind}s.${part.name}` : part.kind
}

/** The parts of a budget's key, and the attribute that chooses its capacity. */
export function partsNeeded({ config: { key, capacity } }: RuleBudget): readonly KeyPart[] {
  if (typeof capacity === 'number') return key
  const chooser = keyPart({ kind: 'attribute', name: capacity.attribute }, capacity.fallback !== undefined)
  return key.some(({ label }) => label === chooser.label) ? key : [...key, chooser]
}

/** The requests that a plain key stands for. They find their accounts by the code that admission uses. */
export class Caller {
  private readonly given = new Map<string, Attributes[string] | null>()
  private readonly facts: KeyFacts

  constructor({ headers = {}, attributes = {}, ...simple }: PlainKey = {}) {
    for (const [name, value] of Object.entries(simple)) if (value !== undefined) this.given.set(name, value)
    for (const [name, value] of Object.entries(headers))
      this.given.set(`headers.${name.toLowerCase()}`, value)
    for (const [name, value] of Object.entries(attributes)) this.given.set(`attributes.${name}`, value)
    this.facts = {
      // The address is given as it is, never as a forwarding header.
      headers: {},
      firstHeader: (name) => (this.given.get(`headers.${name}`) as string | null) ?? undefined,
      ip: simple.ip ?? undefined,
      model: simple.model ?? undefined,
      identity: toIdentity(simple.subject, attributes)
    }
  }

  /** Whether a budget is no wider than this key: it is one subject's, or it uses every part given. */
  owns(budget: RuleBudget): boolean {
    if (budget.config.key.some(({ kind }) => kind === 'subject')) return true
    if (budget.config.key.length === 0) return this.given.size === 0
    const used = partsNeeded(budget).map(partName)
    return [...this.given.keys()].every((name) => used.includes(name))
  }

  accountIn(budget: RuleBudget): Account | Unresolved {
    const { scope, config } = budget
    const { name, key } = config
    for (const part of key) this.checkValue(part)
    // Leaving out an optional part would lead, unasked, to the account of all who lack it.
    const missing = partsNeeded(budget).filter((part) => {
      const value = this.given.get(partName(part))
      return value === undefined || (value === null && !part.optional)
    })
    if (missing.length > 0) {
      const wanted = missing.map((part) => partName(part) + (part.optional ? ' (null for none)' : ''))
      const message = `The budget "${name}" needs ${wanted.join(' and ')} in the key.`
      return { name, scope, missing: missing.map(partName), message }
    }
    const account = resolveAccount(budget, this.facts)
    return 'status' in account ? { name, scope, missing: [], message: account.message } : account
  }

  private checkValue(part: KeyPart): void {
    if ((this.given.get(partName(part)) ?? null) === null) return
    if (typeof resolveKey([{ ...part, optional: false }], this.facts) === 'string') return
    const expected =
      part.kind === 'ip' ? 'an IP address' : `one value of 1 to ${LONGEST_KEY_PART} characters, not blank`
    throw new ControlError('PRAXIS_INVALID_QUERY', `key.${partName(part)}: expected ${expected}`)
  }
}
