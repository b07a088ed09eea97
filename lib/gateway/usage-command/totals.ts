import { TOKEN_TYPES } from '../../usage/usage.js'

type StoredRecord = Readonly<Record<string, string>>

/** `usd` is in billionths. `approximated` and `unpriced` count records. */
export const COLUMNS = ['records', ...TOKEN_TYPES, 'cost', 'usd', 'approximated', 'unpriced'] as const

export type Sums = Record<(typeof COLUMNS)[number], bigint>

export interface Group {
  /** One for each dimension. Null where the records have none. */
  readonly values: readonly (string | null)[]
  readonly sums: Sums
}

/** Clients choose model names, so the number of groups has no bound of its own. */
const MOST_GROUPS = 200_000

const COUNTED_FIELDS = [...TOKEN_TYPES, 'cost'] as const
const DOLLARS = /^\d+\.\d{9}$/

/** Sums records by group, in integers of any size. Memory grows with the groups, not the records. */
export class Totals {
  readonly filters = new Set<string>()
  /** Entries that are not usage records. */
  unreadable = 0
  withoutIdentity = 0
  private readonly groups = new Map<string, Group>()

  constructor(private readonly by: readonly string[]) {}

  add(record: StoredRecord): void {
    const read = this.read(record)
    if (!read) return void this.unreadable++
    const id = JSON.stringify(read.values)
    const group = this.groups.get(id)
    if (group) addTo(group.sums, read.sums)
    else if (this.groups.set(id, read).size > MOST_GROUPS) {
      throw new RangeError(`There are more than ${MOST_GROUPS} groups. Shorten the range, or group by less.`)
    }
    this.filters.add(record.filter ?? '')
    if (record.attributes === undefined) this.withoutIdentity++
  }

  /** In the order of their values. */
  sorted(): Group[] {
    return [...this.groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, group]) => group)
  }

  total(): Sums {
    const total = Object.fromEntries(COLUMNS.map((column) => [column, 0n])) as Sums
    for (const { sums } of this.groups.values()) addTo(total, sums)
    return total
  }

  private read(record: StoredRecord): Group | undefined {
    try {
      return { values: this.by.map((dimension) => valueOf(record, dimension)), sums: sumsOf(record) }
    } catch {
      return undefined
    }
  }
}

function addTo(sums: Sums, more: Sums): void {
  for (const column of COLUMNS) sums[column] += more[column]
}

/** Throws when a figure is missing or is no number. */
function sumsOf(record: StoredRecord): Sums {
  const { usd, source } = record
  if (usd !== undefined && !DOLLARS.test(usd)) throw new RangeError('not an amount of dollars')
  const sums = {
    records: 1n,
    usd: usd === undefined ? 0n : BigInt(usd.replace('.', '')),
    approximated: source === 'approximated' ? 1n : 0n,
    unpriced: usd === undefined && source !== 'none' ? 1n : 0n
  } as Sums
  for (const field of COUNTED_FIELDS) sums[field] = BigInt(record[field]!)
  return sums
}

function valueOf(record: StoredRecord, dimension: string): string | null {
  if (dimension === 'day') return new Date(Number(record.time)).toISOString().slice(0, 10)
  if (!dimension.startsWith('attribute:')) return record[dimension] ?? null

  const name = dimension.slice('attribute:'.length)
  const attributes = JSON.parse(record.attributes ?? '{}') as Record<string, string | string[]>
  // Several values make one group, so that the groups still add up to the total.
  return Object.hasOwn(attributes, name) ? [attributes[name]].flat().sort().join(',') : null
}
