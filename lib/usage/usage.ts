export const TOKEN_TYPES = ['input', 'cached_input', 'cache_write', 'output', 'reasoning'] as const

export type TokenType = (typeof TOKEN_TYPES)[number]

/** Five disjoint token counts. Their sum is what the provider bills. */
export type Usage = Record<TokenType, number>

/** What a response has shown so far. */
export interface Reading {
  /** The provider's latest counts, if it gave any. */
  readonly usage: Usage | undefined
  /** Whether `usage` is the final count. Anthropic's `message_start` and running totals are not. */
  readonly final: boolean
  /** Generated tokens, approximated from the text that passed. */
  readonly generatedTokens: number
}

/** Takes the decoded bytes of one response, in pieces of any size. It never throws. */
export interface UsageReader {
  /** The reader may keep a reference to the chunk, and never changes it. */
  write(chunk: Buffer): void
  /** Whether the answer is generated piece by piece, so that cancelling it stops the bill. */
  readonly streamed: boolean
  /** Whether a stream has said that generation is over, so that only its usage is still to come. */
  hasFinished(): boolean
  /** Whether the provider has begun a tool of its own, whose results only the last count has. */
  hasHostedTool(): boolean
  /** Call once, when the response has ended or was cut. */
  read(): Reading
}

/** For text that nobody has counted. */
export const BYTES_PER_TOKEN = 4
