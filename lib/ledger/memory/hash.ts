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
