import { openLink } from './connection.js'
import { Keyspace } from './keyspace.js'
import type { ValkeyOptions } from './options.js'

const PAGE_LENGTH = 1000
const SHORTEST_WAIT_MS = 5000

export interface UsageStream {
  /** The records stored from `fromMs` up to but not including `toMs`, by the server's clock, a partition at a time. */
  entries(fromMs: number, toMs: number): AsyncIterable<Record<string, string>>
  /** The time up to which trimming may have removed records, or `undefined` if it has removed none. */
  trimmedUpToMs(): Promise<number | undefined>
  close(): Promise<void>
}

/** Reads a reply that alternates names and values, or one that the client has already made an object. */
function toRecord<Value>(reply: unknown): Record<string, Value> {
  if (!Array.isArray(reply)) return reply as Record<string, Value>
  const record: Record<string, Value> = {}
  for (let at = 0; at < reply.length; at += 2) record[reply[at] as string] = reply[at + 1] as Value
  return record
}

/** Reads the usage records that settlements wrote. A failure of the store rejects with a `LedgerError`. */
export function openUsageStream(options: ValkeyOptions, stream: string): UsageStream {
  const link = openLink(options)
  const { client } = link
  const keyspace = new Keyspace(link, options.namespace)
  const names = Array.from({ length: keyspace.partitions }, (_, partition) =>
    keyspace.stream(partition, stream)
  )

  // The client of a cluster or of sentinels would wait for ever for a store that is down.
  function ask<Reply>(command: Promise<Reply>): Promise<Reply> {
    const timeoutMs = Math.max(options.connectTimeoutMs + options.operationTimeoutMs, SHORTEST_WAIT_MS)
    return new Promise((resolve, reject) => {
      const fail = (error: unknown): void => reject(link.explain(error))
      const timer = setTimeout(() => fail(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs)
      command.then(resolve, fail).finally(() => clearTimeout(timer))
    })
  }

  async function trimmedUpTo(name: string): Promise<number[]> {
    if (!Number(await ask(client.exists(name)))) return []
    const info = toRecord<string>(await ask(client.xinfo('STREAM', name)))
    const isTrimmed = Number(info['entries-added']) > Number(info.length)
    const oldestId = Number(info.length) > 0 ? info['recorded-first-entry-id'] : info['last-generated-id']
    return isTrimmed ? [parseInt(oldestId!, 10)] : []
  }

  return {
    async *entries(fromMs, toMs) {
      const first = Math.max(0, Math.ceil(fromMs))
      const last = Math.min(Math.ceil(toMs) - 1, Number.MAX_SAFE_INTEGER)
      if (last < first) return
      for (const name of names) {
        for (let start = String(first); ;) {
          const page = await ask(client.xrange(name, start, last, 'COUNT', PAGE_LENGTH))
          for (const [, fields] of page) yield toRecord<string>(fields)
          if (page.length < PAGE_LENGTH) break
          start = `(${page.at(-1)![0]}`
        }
      }
    },
    async trimmedUpToMs() {
      const times = (await Promise.all(names.map(trimmedUpTo))).flat()
      return times.length > 0 ? Math.max(...times) : undefined
    },
    close: () => Promise.resolve(link.close())
  }
}
