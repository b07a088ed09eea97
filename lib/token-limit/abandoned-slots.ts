import type { Budget, Hold } from '../ledger/ledger.js'

/** By budget and key, the calls of this process that run on without a client and without their slot. */
const counts = new WeakMap<Budget, Map<string, number>>()

function add(slots: readonly Hold[], change: number): void {
  for (const { budget, key } of slots) {
    const byKey = counts.get(budget) ?? new Map<string, number>()
    const count = (byKey.get(key) ?? 0) + change
    if (count > 0) counts.set(budget, byKey.set(key, count))
    else byKey.delete(key)
  }
}

/**
 * Lets a call whose client has left give up its slots, so that a retry is not kept waiting. Only as many calls as
 * a budget has slots may do so at once, or hanging up would lift the limit. Returns what to call when it has ended.
 */
export function abandonSlots(holds: readonly Hold[]): (() => void) | undefined {
  const slots = holds.filter(({ budget }) => budget.spec.algorithm.kind === 'concurrency')
  if (slots.some(({ budget, key, capacity }) => (counts.get(budget)?.get(key) ?? 0) >= capacity))
    return undefined
  add(slots, 1)
  return () => add(slots, -1)
}
