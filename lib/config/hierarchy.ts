import type { level } from '../../schemas/budget.js'
import type { Checked } from '../../schemas/types.js'
import { readBudget, type BudgetConfig } from './budget.js'
import { toMilliseconds } from './duration.js'
import { keyPart, type KeyPart } from './key.js'
import type { Place } from './place.js'

type Level = Checked<typeof level>

export const LEVELS = ['org', 'team', 'user'] as const

/** The name that a level has in metrics, and that no rule may take. */
export function levelRuleName(level: string): string {
  return `hierarchy:${level}`
}

/** One budget for each level, named for it, from the widest to the narrowest. */
export function readHierarchy(levels: Level[], defaultLeaseMs: number, place: Place): BudgetConfig[] {
  place.refuseRepeats(
    levels.map(({ level }) => level),
    'level'
  )
  const identities = levels.map((written, index) => readIdentity(written, place.at(index)))
  const org = identities[levels.findIndex(({ level }) => level === 'org')] ?? []

  return levels
    .map((written, index) => {
      // Two orgs may each have a team of the same name.
      const key = [...(written.level === 'team' ? org : []), ...identities[index]!]
      const timeout = written.reservation_timeout
      const leaseMs = timeout === undefined ? defaultLeaseMs : toMilliseconds(timeout)
      return readBudget(written, { name: written.level, key, leaseMs }, place.at(index))
    })
    .sort((a, b) => LEVELS.indexOf(a.name as Level['level']) - LEVELS.indexOf(b.name as Level['level']))
}

function readIdentity({ identity, identity_header: header }: Level, place: Place): KeyPart[] {
  if (header !== undefined && identity === undefined) {
    return [keyPart({ kind: 'header', name: header.toLowerCase() })]
  }
  if (identity !== undefined && header === undefined) {
    return [
      keyPart(
        typeof identity === 'string' ? { kind: 'subject' } : { kind: 'attribute', name: identity.attribute }
      )
    ]
  }
  place.fault('expected exactly one of identity_header and identity')
  return []
}
