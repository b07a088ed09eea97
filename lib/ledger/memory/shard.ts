import { hashOf, KeyIndex } from './key-index.js'

const LEAST_CAPACITY = 2
/** Expiry is tracked by block of rows, which costs a request one comparison and a key no memory. */
const BLOCK_BITS = 4

/** Rows of `width` numbers by key, packed with no gaps, so a row is no work for the garbage collector. */
export class Shard {
  keys: string[] = []
  /** For each row, the numbers that do not fit a fixed width. */
  lists: (number[] | undefined)[] = []
  cells: Float64Array
  /** No row expires before this. */
  dueAt = Infinity
  private blockDueAts: number[] = []
  private index = new KeyIndex(LEAST_CAPACITY)

  constructor(readonly width: number) {
    this.cells = new Float64Array(LEAST_CAPACITY * width)
  }

  private get capacity(): number {
    return this.cells.length / this.width
  }

  find(key: string, hash: number): number {
    return this.index.find(this.keys, key, hash)
  }

  /** Adds a row of zeros that never expires, and returns its position. */
  add(key: string, hash: number): number {
    const position = this.keys.length
    if (position === this.capacity) this.resize(position * 2)
    this.keys.push(key)
    this.lists.push(undefined)
    this.index.add(hash, position)
    if (position % 2 ** BLOCK_BITS === 0) this.blockDueAts[position >> BLOCK_BITS] = Infinity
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
    let dueAt = Infinity
    // Backwards, so that the row which fills a gap needs no looking at.
    for (let block = (this.keys.length - 1) >> BLOCK_BITS; block >= 0; block--) {
      if (blockDueAts[block]! <= now) {
        if (work <= 0) return work
        work -= this.sweepBlock(block, now, msLeft)
      }
      dueAt = Math.min(dueAt, blockDueAts[block]!)
    }
    this.dueAt = dueAt
    while (this.capacity > LEAST_CAPACITY && this.keys.length * 4 <= this.capacity)
      this.resize(this.capacity / 2)
    return work
  }

  private sweepBlock(block: number, now: number, msLeft: (position: number) => number): number {
    const start = block << BLOCK_BITS
    const end = Math.min(this.keys.length, (block + 1) << BLOCK_BITS)
    this.blockDueAts[block] = Infinity
    for (let position = end - 1; position >= start; position--) {
      const ms = msLeft(position)
      if (ms > 0) this.expireBy(position, now + ms)
      else this.remove(position)
    }
    return end - start
  }

  /** The last row takes its place. */
  private remove(position: number): void {
    const { keys, lists, cells, width } = this
    const last = keys.length - 1
    this.index.remove(hashOf(keys[position]!), position)
    if (position < last) {
      this.index.move(hashOf(keys[last]!), last, position)
      keys[position] = keys[last]!
      lists[position] = lists[last]
      cells.copyWithin(position * width, last * width, (last + 1) * width)
      this.expireBy(position, this.blockDueAts[last >> BLOCK_BITS]!)
    }
    keys.pop()
    lists.pop()
    cells.fill(0, last * width, (last + 1) * width)
  }

  private resize(capacity: number): void {
    const cells = new Float64Array(capacity * this.width)
    cells.set(this.cells.subarray(0, this.keys.length * this.width))
    this.cells = cells
    this.index = new KeyIndex(capacity, this.index)
    // An array that was popped keeps its memory, and a copy has none to spare.
    this.keys = this.keys.slice()
    this.lists = this.lists.slice()
    this.blockDueAts = this.blockDueAts.slice(0, (capacity >> BLOCK_BITS) + 1)
  }
}
