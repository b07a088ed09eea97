export const NOT_OPEN = -1

export interface OpenCall {
  /** Where `OpenCalls` keeps it. It starts as `NOT_OPEN`. */
  position: number
  /** Stops waiting for the upstream, and settles on what has been seen. */
  giveUp(): void
}

/**
 * The calls that have not settled yet. Not a `Set`: its outgrown tables stay linked to one another, which keeps
 * finished calls and their buffers alive until a full garbage collection.
 */
export class OpenCalls {
  private readonly calls: OpenCall[] = []
  private onEmpty: (() => void) | undefined

  get size(): number {
    return this.calls.length
  }

  add(call: OpenCall): void {
    if (call.position === NOT_OPEN) call.position = this.calls.push(call) - 1
  }

  delete(call: OpenCall): void {
    if (call.position === NOT_OPEN) return
    const last = this.calls.pop()!
    if (last !== call) {
      this.calls[call.position] = last
      last.position = call.position
    }
    call.position = NOT_OPEN
    if (this.calls.length === 0) this.onEmpty?.()
  }

  /** Resolves once every call has settled. Those still open at the deadline are made to. */
  async drain(deadlineMs: number): Promise<void> {
    if (this.calls.length === 0) return
    const timer = setTimeout(() => [...this.calls].forEach((call) => call.giveUp()), deadlineMs)
    await new Promise<void>((resolve) => (this.onEmpty = resolve))
    clearTimeout(timer)
  }
}
