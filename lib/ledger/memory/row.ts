import type { Shard } from './shard.js'

const EMPTY: number[] = []

/** A view of one key's numbers in a table. Rows move, so one that was kept must be located again. */
export class Row {
  // Declared and not defined, which would store each field twice for every request.
  declare readonly key: string
  declare shard: Shard
  declare position: number
  /** The table's layout when the row was located. */
  declare layout: number
  declare private cells: Float64Array
  declare private offset: number

  constructor(key: string, shard: Shard, position: number, layout: number) {
    this.key = key
    this.moveTo(shard, position, layout)
  }

  moveTo(shard: Shard, position: number, layout: number): void {
    this.shard = shard
    this.position = position
    this.layout = layout
    this.cells = shard.cells
    this.offset = shard.offsetOf(position)
  }

  get(cell: number): number {
    return this.cells[this.offset + cell]!
  }

  set(cell: number, value: number): void {
    this.cells[this.offset + cell] = value
  }

  add(cell: number, amount: number): void {
    this.cells[this.offset + cell]! += amount
  }

  get list(): number[] {
    return this.shard.lists[this.position] ?? EMPTY
  }

  set list(list: number[] | undefined) {
    this.shard.lists[this.position] = list
  }
}
