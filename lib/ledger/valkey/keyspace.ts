import { hash } from 'node:crypto'
import type { BudgetSpec } from '../ledger.js'
import type { Link } from './connection.js'

/** Part of the stored format: another number would move every key. */
const CLUSTER_PARTITIONS = 16
const DIGEST_LENGTH = 22
const HASH_TAG = /^[^{]*\{[^}]+\}/

/** The names of everything in the store, as docs/stored-format.md gives them. ioredis adds the key prefix. */
export class Keyspace {
  readonly partitions: number
  /** Channels are not keys, so this name has the key prefix in it. */
  readonly channel: string
  private readonly namespace: string

  constructor({ client, keyPrefix }: Link, namespace: string) {
    // Empty braces would switch off the hash tag that follows them.
    this.namespace = namespace.replaceAll('{}', '%7B%7D')
    const inOneSlot = !client.isCluster || HASH_TAG.test(keyPrefix + this.namespace)
    this.partitions = inOneSlot ? 1 : CLUSTER_PARTITIONS
    this.channel = `${keyPrefix}${this.namespace}:room`
  }

  private digest(...parts: string[]): string {
    return hash('sha256', JSON.stringify([this.namespace, ...parts]), 'base64url').slice(0, DIGEST_LENGTH)
  }

  budgetDigest({ id, algorithm, unit }: BudgetSpec): string {
    return this.digest(id, algorithm.kind, unit)
  }

  /** The partition depends on the key alone, so that all budgets of one key are decided in one step. */
  account(budgetDigest: string, key: string): { partition: number; name: string } {
    const digest = this.digest(key)
    const partition = this.partitions === 1 ? 0 : Buffer.from(digest, 'base64url')[0]! % this.partitions
    return { partition, name: this.accountName(partition, budgetDigest, digest) }
  }

  accountName(partition: number, budgetDigest: string, keyDigest: string): string {
    return this.name(partition, `a:${budgetDigest}:${keyDigest}`)
  }

  budget(partition: number, budgetDigest: string): string {
    return this.name(partition, `b:${budgetDigest}`)
  }

  keyIndex(partition: number, budgetDigest: string): string {
    return this.name(partition, `k:${budgetDigest}`)
  }

  session(partition: number, id: string): string {
    return this.name(partition, `s:${id}`)
  }

  stream(partition: number, stream: string): string {
    return this.name(partition, `r:${stream}`)
  }

  private name(partition: number, rest: string): string {
    return `${this.namespace}:{${partition}}:${rest}`
  }
}
