/** One way to lay JSON out in a response body. */
export interface Framing {
  /** Takes the next bytes. They may be overwritten once it has returned. */
  write(bytes: Buffer): void
  /** The body is over, complete or not. */
  end(): void
  readonly streamed: boolean
}
