import type { CapacityTable } from '../config/budget.js'
import type { KeyPart } from '../config/key.js'
import type { Attributes, Rejection } from '../core/call.js'
import type { Account } from '../ledger/ledger.js'
import { LONGEST_KEY_PART, resolveKey, type KeyFacts, type KeyFailure } from './key.js'
import type { RuleBudget } from './rule.js'

/** Why a request was refused before any budget was asked. */
export interface Problem extends Rejection {
  /** For the accounting log. */
  readonly outcome: string
  readonly budget?: RuleBudget
}

/** Finds the key and the capacity that a request has in a budget. */
export function resolveAccount(ruleBudget: RuleBudget, facts: KeyFacts): Account | Problem {
  const { config, budget } = ruleBudget
  const key = resolveKey(config.key, facts)
  if (typeof key !== 'string') {
    // An unknown caller is told so, whatever else is missing.
    const subject = facts.identity.subject === undefined ? requiredSubject(config.key) : undefined
    return keyProblem(subject ? { part: subject, problem: 'missing' } : key, ruleBudget)
  }
  if (typeof config.capacity === 'number') return { budget, key, capacity: config.capacity }

  const capacity = lookUpCapacity(config.capacity, facts.identity.attributes)
  if (capacity !== undefined) return { budget, key, capacity }
  return {
    status: 403,
    message: `The budget "${config.name}" has no capacity for this caller's "${config.capacity.attribute}".`,
    outcome: 'no_capacity',
    budget: ruleBudget
  }
}

export function requiredSubject(key: readonly KeyPart[]): KeyPart | undefined {
  return key.find(({ kind, optional }) => kind === 'subject' && !optional)
}

/** Of several values, the caller has the largest capacity. */
function lookUpCapacity(
  { attribute, values, fallback }: CapacityTable,
  attributes: Attributes
): number | undefined {
  const held = attributes[attribute] ?? []
  if (typeof held === 'string') return values.get(held) ?? fallback
  const listed = held.flatMap((value) => values.get(value) ?? [])
  return listed.length > 0 ? Math.max(...listed) : fallback
}

function keyProblem({ part, problem }: KeyFailure, budget: RuleBudget): Problem {
  if (problem === 'invalid') {
    const message = `The limit needs ${describePart(part)} to be one value of at most ${LONGEST_KEY_PART} characters.`
    return { status: 400, message, outcome: 'invalid_key', budget }
  }
  const isSubject = part.kind === 'subject'
  return {
    status: isSubject || budget.scope === 'level' ? 401 : 400,
    message: `The limit needs ${describePart(part)}, which this request lacks.`,
    outcome: isSubject ? 'missing_authenticated_subject' : `missing_${part.kind}`,
    budget
  }
}

function describePart(part: KeyPart): string {
  if ('name' in part) return `the ${part.kind} "${part.name}"`
  return { subject: 'an authenticated caller', model: 'the name of a model', ip: "the client's address" }[
    part.kind
  ]
}
