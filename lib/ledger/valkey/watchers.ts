import type { Cluster, Redis } from 'ioredis'
import type { Clock } from '../../clock.js'
import type { Address } from './budget.js'
import type { Client } from './connection.js'
import type { Session } from './session.js'
import { markWatched } from './upkeep.js'

/** How long the store announces an account's room after it was last asked to. */
const WATCH_MS = 60_000

interface Watched {
  readonly address: Address
  readonly callbacks: Set<{ onRoom: () => void }>
  cancelRenewal(): void
}

export interface WatcherContext {
  readonly client: Client
  readonly keyPrefix: string
  readonly channel: string
  readonly clock: Clock
  readonly sessions: readonly Session[]
  onFailure(error: unknown): void
}

/** Hears of room made on any replica. Until someone waits, nothing is subscribed to and nothing is published. */
export class Watchers {
  private readonly watched = new Map<string, Watched>()
  private subscriber: Client | undefined

  constructor(private readonly context: WatcherContext) {}

  add(address: Address, onRoom: () => void): () => void {
    const watched = this.watched.get(address.name) ?? this.start(address)
    const callback = { onRoom }
    watched.callbacks.add(callback)
    return () => {
      if (!watched.callbacks.delete(callback) || watched.callbacks.size > 0) return
      watched.cancelRenewal()
      this.watched.delete(address.name)
    }
  }

  close(): void {
    for (const watched of this.watched.values()) watched.cancelRenewal()
    this.subscriber?.disconnect()
  }

  private start(address: Address): Watched {
    const watched: Watched = { address, callbacks: new Set(), cancelRenewal() {} }
    const mark = (): void => {
      watched.cancelRenewal = this.context.clock.after(WATCH_MS / 3, mark)
      // Room may have been made before the mark was there.
      void markWatched(this.context.sessions[address.partition]!, address, WATCH_MS).then(() =>
        this.wake(address.name)
      )
    }
    this.watched.set(address.name, watched)
    this.subscriber ??= this.subscribe()
    mark()
    return watched
  }

  private wake(name: string): void {
    for (const { onRoom } of [...(this.watched.get(name)?.callbacks ?? [])]) onRoom()
  }

  private subscribe(): Client {
    const { client, channel, keyPrefix } = this.context
    const settings = { lazyConnect: false, enableOfflineQueue: true }
    // The host's client may come from another copy of ioredis, which rules out `instanceof`.
    const subscriber = client.isCluster
      ? (client as Cluster).duplicate([], settings)
      : (client as Redis).duplicate(settings)
    // The ledger's own connection reports outages.
    subscriber.on('error', () => {})
    subscriber.on('message', (_channel: string, name: string) => this.wake(name.slice(keyPrefix.length)))
    subscriber.on('ready', () => {
      subscriber.subscribe(channel).then(
        // Announcements made while we were not listening are gone.
        () => [...this.watched.keys()].forEach((name) => this.wake(name)),
        (error: Error) => error.name === 'ReplyError' && this.context.onFailure(error)
      )
    })
    return subscriber
  }
}
