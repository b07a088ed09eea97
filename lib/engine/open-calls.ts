export interface OpenCall {
  /** Stops waiting for the upstream, and settles on what has been seen. */
  giveUp(): void
}

/** The calls that have not settled yet. */
export class OpenCalls {
  private readonly calls = new Set<OpenCall>()
  private onEmpty: (() => void) | undefined

  get size(): number {
    return this.calls.size
  }

  add(call: OpenCall): void {
    this.calls.add(call)
  }

  delete(call: OpenCall): void {
    this.calls.delete(call)
    if (this.calls.size === 0) this.onEmpty?.()
  }

  /** Resolves once every call has settled. Those still open at the deadline are made to. */
  async drain(deadlineMs: number): Promise<void> {
    if (this.calls.size === 0) return
    const timer = setTimeout(() => this.calls.forEach((call) => call.giveUp()), deadlineMs)
    await new Promise<void>((resolve) => (this.onEmpty = resolve))
    clearTimeout(timer)
  }
}
