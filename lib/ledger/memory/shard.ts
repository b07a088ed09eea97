const LEAST_CAPACITY = 2
const MOST_LOAD = 0.8
/** Expiry is tracked by block of rows, which costs a request one comparison and a key no memory. */
const BLOCK_BITS = 4

export const NOT_FOUND = -1

type Rows = Pick<Shard, 'keys' | 'lists' | 'cells' | 'blockDueAts'>

/**
 * Rows of numbers by key, in one typed array, so a row is no work for the garbage collector. A row sits where its
 * key's hash points, or at the next free position. So finding it reads neither an index nor another key, and such
 * reads are most of a look-up once a table outgrows the processor's cache.
 */
export class Shard {
  size = 0
  /** Undefined at a free position. */
  keys!: (string | undefined)[]
  /** For each row, the numbers that do not fit a fixed width. */
  lists!: (number[] | undefined)[]
  /** For each row, its key's hash and then its numbers. */
  cells!: Float64Array
  /** No row expires before this. */
  dueAt = Infinity
  blockDueAts!: Float64Array
  private readonly stride: number
  /** The capacity, which is a power of two, less one. */
  private mask = 0

  constructor(width: number) {
    this.stride = width + 1
    this.allocate(LEAST_CAPACITY)
  }

  /** Where a row's numbers start in `cells`. */
  offsetOf(position: number): number {
    return position * this.stride + 1
  }

  find(key: string, hash: number): number {
    const { keys, cells, mask, stride } = this
    for (let position = hash & mask; ; position = (position + 1) & mask) {
      const found = keys[position]
      if (found === undefined) return NOT_FOUND
      if (cells[position * stride] === hash && found === key) return position
    }
  }

  /** Adds a row of zeros that never expires, and returns its position. */
  add(key: string, hash: number): number {
    if (++this.size > this.keys.length * MOST_LOAD) this.resize(this.keys.length * 2)
    const position = this.freePosition(hash)
    this.keys[position] = key
    this.cells[position * this.stride] = hash
    return position
  }

  expireBy(position: number, dueAt: number): void {
    const block = position >> BLOCK_BITS
    if (dueAt >= this.blockDueAts[block]!) return
    this.blockDueAts[block] = dueAt
    this.dueAt = Math.min(this.dueAt, dueAt)
  }

  makeAllDue(now: number): void {
    this.blockDueAts.fill(now)
    this.dueAt = now
  }

  /** Looks at about `work` rows that may have expired, and returns how much of the work is left. */
  sweep(now: number, work: number, msLeft: (position: number) => number): number {
    const { blockDueAts } = this
    for (let block = 0; block < blockDueAts.length; block++) {
      if (blockDueAts[block]! > now) continue
      if (work <= 0) return work
      work -= this.sweepBlock(block, now, msLeft)
    }
    this.dueAt = blockDueAts.reduce((soonest, dueAt) => Math.min(soonest, dueAt))
    let capacity = this.keys.length
    while (capacity > LEAST_CAPACITY && this.size * 4 <= capacity) capacity /= 2
    if (capacity < this.keys.length) this.resize(capacity)
    return work
  }

  /** Returns the number of rows that it looked at. */
  private sweepBlock(block: number, now: number, msLeft: (position: number) => number): number {
    const end = Math.min(this.keys.length, (block + 1) << BLOCK_BITS)
    let dueAt = Infinity
    let rows = 0
    for (let position = block << BLOCK_BITS; position < end; position++) {
      // Another row may take the place of one that is removed.
      while (this.keys[position] !== undefined) {
        rows++
        const ms = msLeft(position)
        if (ms <= 0) this.remove(position)
        else {
          dueAt = Math.min(dueAt, now + ms)
          break
        }
      }
    }
    this.blockDueAts[block] = dueAt
    return rows
  }

  private remove(removed: number): void {
    const { keys, cells, mask, stride } = this
    let gap = removed
    // A search stops at a gap, so each later row that would be cut off from where its hash points moves into it.
    for (let position = (gap + 1) & mask; keys[position] !== undefined; position = (position + 1) & mask) {
      if (((position - cells[position * stride]!) & mask) < ((position - gap) & mask)) continue
      this.copyRow(this, position, gap)
      gap = position
    }
    keys[gap] = this.lists[gap] = undefined
    cells.fill(0, gap * stride, (gap + 1) * stride)
    this.size--
  }

  private freePosition(hash: number): number {
    let position = hash & this.mask
    while (this.keys[position] !== undefined) position = (position + 1) & this.mask
    return position
  }

  private copyRow(source: Rows, from: number, to: number): void {
    const { cells, stride } = this
    this.keys[to] = source.keys[from]
    this.lists[to] = source.lists[from]
    for (let cell = 0; cell < stride; cell++) cells[to * stride + cell] = source.cells[from * stride + cell]!
    this.expireBy(to, source.blockDueAts[from >> BLOCK_BITS]!)
  }

  private resize(capacity: number): void {
    const { keys, lists, cells, blockDueAts } = this
    const old = { keys, lists, cells, blockDueAts }
    this.allocate(capacity)
    for (let from = 0; from < keys.length; from++) {
      if (keys[from] !== undefined) this.copyRow(old, from, this.freePosition(cells[from * this.stride]!))
    }
  }

  private allocate(capacity: number): void {
    this.mask = capacity - 1
    this.keys = new Array<undefined>(capacity).fill(undefined)
    this.lists = this.keys.slice() as undefined[]
    this.cells = new Float64Array(capacity * this.stride)
    this.blockDueAts = new Float64Array((this.mask >> BLOCK_BITS) + 1).fill(Infinity)
  }
}
