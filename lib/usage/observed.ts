import type { Reading, Usage } from './usage.js'

/**
 * About the pace of a reasoning model. Time that the streamed text does not explain at this pace
 * is taken as reasoning that was not streamed.
 */
const TOKENS_PER_SECOND = 40
/** About the fastest, so that a client gains nothing by keeping a stream from reporting its usage. */
const FASTEST_TOKENS_PER_SECOND = 250
/** The wait for a first token, which any model has. */
const START_UP_MS = 2000

/** The usage reported so far, completed by approximation. */
export function observedUsage(
  reading: Reading,
  call: { inputTokens: number; outputCap: number | undefined; elapsedMs: number; hidesUsage?: boolean }
): Usage {
  if (reading.usage && reading.final) return reading.usage
  const usage = { input: 0, cached_input: 0, cache_write: 0, output: 0, reasoning: 0, ...reading.usage }
  if (usage.input + usage.cached_input + usage.cache_write === 0) usage.input = Math.ceil(call.inputTokens)

  // Text far beyond the cap shows that the provider did not apply it.
  const cap =
    reading.generatedTokens > (call.outputCap ?? Infinity) * 2 + 64 ? Infinity : (call.outputCap ?? Infinity)
  const pace = call.hidesUsage ? FASTEST_TOKENS_PER_SECOND : TOKENS_PER_SECOND
  const shortOf = (tokens: number): number =>
    Math.max(0, Math.min(tokens, cap) - usage.output - usage.reasoning)
  usage.output += shortOf(reading.generatedTokens)
  usage.reasoning += shortOf(Math.floor(((call.elapsedMs - START_UP_MS) / 1000) * pace))
  return usage
}
