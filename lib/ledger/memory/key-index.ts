import { randomInt } from 'node:crypto'

// Both secret, so that a client cannot choose keys that collide.
const SEED = randomInt(2 ** 32) | 0
const MULTIPLIER = randomInt(2 ** 32) | 1

export function hashOf(key: string): number {
  let hash = SEED
  for (let i = 0; i < key.length; i++) {
    hash = Math.imul(hash ^ key.charCodeAt(i), MULTIPLIER)
    hash ^= hash >>> 15
  }
  return Math.imul(hash, 0x9e3779b1)
}

export const NOT_FOUND = -1

/**
 * Finds a key's position in an array, by linear probing. Unlike a Map it reads no other key on the way,
 * and those reads are most of a look-up once a table outgrows the processor's cache.
 */
export class KeyIndex {
  /** Pairs of a position, or `NOT_FOUND` in an empty slot, and its key's hash. */
  private readonly slots: Int32Array
  private readonly mask: number

  /** `capacity` is a power of two. */
  constructor(capacity: number, copyOf?: KeyIndex) {
    this.slots = new Int32Array(capacity * 4).fill(NOT_FOUND)
    this.mask = this.slots.length - 2
    const old = copyOf?.slots ?? []
    for (let slot = 0; slot < old.length; slot += 2) {
      if (old[slot] !== NOT_FOUND) this.add(old[slot + 1]!, old[slot]!)
    }
  }

  find(keys: readonly string[], key: string, hash: number): number {
    const { slots, mask } = this
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      const position = slots[slot]!
      if (position === NOT_FOUND || (slots[slot + 1] === hash && keys[position] === key)) return position
    }
  }

  add(hash: number, position: number): void {
    const slot = this.slotOf(hash, NOT_FOUND)
    this.slots[slot] = position
    this.slots[slot + 1] = hash
  }

  move(hash: number, from: number, to: number): void {
    this.slots[this.slotOf(hash, from)] = to
  }

  remove(hash: number, position: number): void {
    const { slots, mask } = this
    let gap = this.slotOf(hash, position)
    // A probe stops at a gap, so each later entry that would be cut off from its first slot moves into it.
    for (let slot = (gap + 2) & mask; slots[slot] !== NOT_FOUND; slot = (slot + 2) & mask) {
      const first = slots[slot + 1]! & mask
      if (((slot - first) & mask) < ((slot - gap) & mask)) continue
      slots[gap] = slots[slot]!
      slots[gap + 1] = slots[slot + 1]!
      gap = slot
    }
    slots[gap] = NOT_FOUND
  }

  private slotOf(hash: number, position: number): number {
    let slot = hash & this.mask
    while (this.slots[slot] !== position) slot = (slot + 2) & this.mask
    return slot
  }
}
