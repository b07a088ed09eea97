import type { Cluster, Redis } from 'ioredis'
import type { Clock } from '../../clock.js'
import type { LedgerError } from '../ledger.js'

export interface SentinelConnection {
  kind: 'sentinel'
  endpoints: string[]
  serviceName: string
  sentinelUsername?: string
  sentinelPassword?: string
  username?: string
  password?: string
  discoveryTimeoutMs: number
}

/** URLs are `redis://`, `rediss://`, `valkey://` or `valkeys://`, with an ACL user, password and database. */
export type Connection =
  | { kind: 'url'; url: string }
  | SentinelConnection
  | { kind: 'cluster'; nodes: string[] }
  /** The host's client. Its `keyPrefix` is honoured, and it is never closed or reconfigured. */
  | { kind: 'client'; client: Redis | Cluster }

export type SentinelEvent =
  | { kind: 'discovery'; phase: 'initial' | 'rediscovery'; result: 'success' | 'failure' | 'stale' }
  | { kind: 'failover'; outcome: 'recovered' | 'failed' }

export interface ValkeyOptions {
  connection: Connection
  namespace: string
  connectTimeoutMs: number
  operationTimeoutMs: number
  /** For the log: called once per outage, with no credential in the error. */
  onConnectionError(error: LedgerError): void
  onSentinel?(event: SentinelEvent): void
  /** For tests: its `wallNow` stands in for the server's clock. */
  clock?: Clock
}
