interface Entry<T> {
  readonly bytes: Buffer
  readonly value: T
  readonly next: Entry<T> | undefined
}

const SLOTS = 512

function slotOf(bytes: Buffer, start: number, end: number): number {
  return (bytes[start]! * 31 + bytes[end - 1]! * 7 + (end - start) * 67) & (SLOTS - 1)
}

/** Looks up a key by its bytes, without making a string of them. */
export class KeyTable<T> {
  readonly #slots = new Array<Entry<T> | undefined>(SLOTS).fill(undefined)

  constructor(entries: Iterable<readonly [string, T]>) {
    for (const [name, value] of entries) {
      const bytes = Buffer.from(name)
      const slot = slotOf(bytes, 0, bytes.length)
      this.#slots[slot] = { bytes, value, next: this.#slots[slot] }
    }
  }

  find(bytes: Buffer, start: number, end: number): T | undefined {
    const length = end - start
    if (length <= 0) return undefined
    for (let entry = this.#slots[slotOf(bytes, start, end)]; entry; entry = entry.next) {
      const name = entry.bytes
      if (name.length !== length) continue
      let same = 0
      while (same < length && name[same] === bytes[start + same]) same++
      if (same === length) return entry.value
    }
    return undefined
  }
}
