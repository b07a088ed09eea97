import type { Hold, Refusal } from './ledger.js'

/** Whether a refused hold denies its request. One that does not only waives the `soft` and `shadow` holds. */
export function denies(holds: readonly Hold[], { holdIndex, reason }: Refusal): boolean {
  const { enforcement } = holds[holdIndex]!
  return enforcement === 'hard' || (enforcement === 'soft' && reason !== 'budget_exhausted')
}

/** The longest of the refusals that deny a request or, if none does, of those that waive its holds. */
export function decidingRefusal(holds: readonly Hold[], refusals: readonly Refusal[]): Refusal {
  if (refusals.length === 1) return refusals[0]!
  const denying = refusals.filter((refusal) => denies(holds, refusal))
  const relevant = denying.length > 0 ? denying : refusals
  const longest = relevant.reduce((best, next) => (outlasts(next, best) ? next : best))
  return { ...longest, onlyHolds: relevant.every(({ onlyHolds }) => onlyHolds) }
}

function outlasts(one: Refusal, other: Refusal): boolean {
  return one.waitMs === other.waitMs ? one.holdIndex < other.holdIndex : one.waitMs > other.waitMs
}
