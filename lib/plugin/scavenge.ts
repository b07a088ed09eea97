/** Small enough for V8's young generation, at eight bytes each. */
const SLOTS = 8 * 1024

/** Kept, so that the compiler cannot drop the allocation. */
const latest: unknown[] = [undefined]

/**
 * Fills as much of the heap as `bytes` of buffers take outside it. Buffers alone bring on no minor collection,
 * which would free them for next to nothing, so V8 would meet every 20 to 30 MB of them with a full one.
 */
export function hastenScavenge(bytes: number): void {
  for (let slots = bytes >> 3; slots > 0; slots -= SLOTS) latest[0] = new Array(Math.min(slots, SLOTS))
}
