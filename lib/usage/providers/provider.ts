import { isObject, type JsonObject } from '../../json/syntax.js'
import type { Usage } from '../usage.js'

/**
 * One API's way to report usage. A path is dotted keys from the root of a body or an event.
 * The format is never configured, so the paths of all providers are looked for in every response.
 */
export interface Provider {
  /** Where the usage object is. A number at one of these paths is taken as a field of that object. */
  readonly usagePaths: readonly string[]
  /** Where a stream gives a first count that a later event corrects. */
  readonly openingUsagePaths?: readonly string[]
  /** Where a string or `true` says that generation is over. `[]` steps into an array. */
  readonly finishPaths?: readonly string[]
  /** Values of an event's `type` after which, unless more text comes, only usage is left. */
  readonly finishTypes?: readonly string[]
  /** Where an event gives the type of a piece of output that starts. */
  readonly partTypePaths?: readonly string[]
  /** The types of a tool that the provider runs itself. Its results are input, which only the last count has. */
  readonly hostedToolTypes?: readonly string[]
  /** Keys whose string value is generated text. */
  readonly textKeys?: readonly string[]
  /** Keys whose object value is generated, as tool arguments are. */
  readonly argumentKeys?: readonly string[]
  /** Keys of objects and arrays whose text is repeated or was not generated. */
  readonly echoKeys?: readonly string[]
  /** Whether a stream may report running totals, so that a count is final only once it has finished. */
  readonly hasRunningTotals?: boolean
  /** The field that has the sum of all counts. */
  readonly totalField?: string
  /** Whether a usage object has this provider's shape. */
  recognises(fields: JsonObject): boolean
  /** Disjoint counts, with NaN for one that is invalid. */
  split(fields: JsonObject): Usage
}

/** Far above any real count, and low enough for sums of counts to stay exact. */
export const MAX_COUNT = 2 ** 48

/** A reported count: 0 if it is absent, NaN if it is negative or not a number. */
export function count(value: unknown): number {
  if (value === undefined || value === null) return 0
  return typeof value === 'number' && value >= 0 ? Math.min(Math.ceil(value), MAX_COUNT) : NaN
}

const NO_DETAILS: JsonObject = {}

export function details(value: unknown): JsonObject {
  return isObject(value) ? value : NO_DETAILS
}

/** Takes cache reads and writes out of a prompt count, and reasoning out of a completion count. */
export function splitInclusive(counts: {
  prompt: number
  cached: number
  written: number
  completion: number
  reasoning: number
}): Usage {
  const cached = Math.min(counts.cached, counts.prompt)
  const written = Math.min(counts.written, counts.prompt - cached)
  const reasoning = Math.min(counts.reasoning, counts.completion)
  return {
    input: counts.prompt - cached - written,
    cached_input: cached,
    cache_write: written,
    output: counts.completion - reasoning,
    reasoning
  }
}

export function sumOf(usage: Usage): number {
  return usage.input + usage.cached_input + usage.cache_write + usage.output + usage.reasoning
}
