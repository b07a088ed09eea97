import type { Clock } from '../../clock.js'
import type { AccountState } from '../ledger.js'
import { ExpiringTable } from './expiring-table.js'

const CAPACITY = 0
const EXPIRES_AT = 1

/** Capacities that replace the configured one, by key and for a time. */
export class Overrides {
  private readonly table: ExpiringTable

  constructor(clock: Clock) {
    this.table = new ExpiringTable(2, clock, (row, now) => row.get(EXPIRES_AT) - now)
  }

  get isEmpty(): boolean {
    return this.table.size === 0
  }

  get(key: string, now: number): AccountState['override'] {
    const row = this.table.find(key)
    const expiresInMs = Math.ceil(row.get(EXPIRES_AT) - now)
    return expiresInMs > 0 ? { capacity: row.get(CAPACITY), expiresInMs } : undefined
  }

  set(key: string, capacity: number, expiresAt: number): void {
    const row = this.table.find(key)
    if (!this.table.isStored(row)) this.table.store(row)
    row.set(CAPACITY, capacity)
    row.set(EXPIRES_AT, expiresAt)
    this.table.expireBy(row, expiresAt)
  }

  close(): void {
    this.table.close()
  }
}
