/** What a table needs of the things that it stores. Only the table writes `shard` and `position`. */
export interface Entry {
  readonly key: string
  /** Unset while the entry is in no table. */
  shard: Shard<Entry> | undefined
  position: number
}

/** Entries by key, and in a min-heap by the time at which each is due to be looked at. */
export class Shard<T extends Entry> {
  readonly byKey = new Map<string, T>()
  private readonly heap: T[] = []
  private readonly dueAts: number[] = []

  get first(): T {
    return this.heap[0]!
  }

  get firstDueAt(): number {
    return this.dueAts.length > 0 ? this.dueAts[0]! : Infinity
  }

  dueAtOf(entry: T): number {
    return this.dueAts[entry.position]!
  }

  add(entry: T, dueAt: number): void {
    this.byKey.set(entry.key, entry)
    entry.shard = this
    entry.position = this.heap.length
    this.bringForward(entry, dueAt)
  }

  bringForward(entry: T, dueAt: number): void {
    let position = entry.position
    while (position > 0) {
      const parent = (position - 1) >> 1
      if (this.dueAts[parent]! <= dueAt) break
      this.place(position, this.heap[parent]!, this.dueAts[parent]!)
      position = parent
    }
    this.place(position, entry, dueAt)
  }

  postponeFirst(dueAt: number): void {
    this.sink(this.first, dueAt)
  }

  removeFirst(): void {
    const { first, heap, dueAts } = this
    this.byKey.delete(first.key)
    first.shard = undefined
    const last = heap.length - 1
    const entry = heap[last]!
    const dueAt = dueAts[last]!
    // Unlike an optimised `pop`, setting the length gives memory back.
    heap.length = dueAts.length = last
    if (last > 0) this.sink(entry, dueAt)
  }

  makeAllDue(dueAt: number): void {
    this.dueAts.fill(dueAt)
  }

  /** Puts an entry in the place of the first one, then moves it down to where it belongs. */
  private sink(entry: T, dueAt: number): void {
    const { heap, dueAts } = this
    let position = 0
    for (let child = 1; child < heap.length; child = 2 * position + 1) {
      if (child + 1 < heap.length && dueAts[child + 1]! < dueAts[child]!) child++
      if (dueAts[child]! >= dueAt) break
      this.place(position, heap[child]!, dueAts[child]!)
      position = child
    }
    this.place(position, entry, dueAt)
  }

  private place(position: number, entry: T, dueAt: number): void {
    this.heap[position] = entry
    this.dueAts[position] = dueAt
    entry.position = position
  }
}
