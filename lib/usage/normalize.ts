import { isObject, type JsonObject } from '../json/syntax.js'
import { PROVIDERS } from './providers/all.js'
import { count, MAX_COUNT, type Provider, sumOf } from './providers/provider.js'
import { TOKEN_TYPES, type Usage } from './usage.js'

/** A provider's usage object and what it means. */
export interface Report {
  readonly provider: Provider
  readonly fields: JsonObject
  readonly usage: Usage
  /** A report with a total stands alone. One without may leave out what an earlier one said. */
  readonly hasTotal: boolean
}

/** Undefined if no provider has this shape, or a count is negative or not a number. */
export function reportOf(fields: JsonObject): Report | undefined {
  const provider = PROVIDERS.find((candidate) => candidate.recognises(fields))
  if (!provider) return undefined
  const usage = provider.split(fields)
  const total = provider.totalField === undefined ? 0 : count(fields[provider.totalField])
  const sum = sumOf(usage)
  if (Number.isNaN(sum + total)) return undefined
  if (total > sum) usage.input += total - sum
  if (sum > MAX_COUNT) for (const type of TOKEN_TYPES) usage[type] = Math.min(usage[type], MAX_COUNT)
  return { provider, fields, usage, hasTotal: total > 0 }
}

/** Reads any of our five counts, or a usage object as a provider's SDK returns it. */
export function toUsage(value: unknown): Usage | undefined {
  if (!isObject(value)) return undefined
  if (TOKEN_TYPES.every((type) => value[type] == null)) return reportOf(value)?.usage
  const usage = Object.fromEntries(TOKEN_TYPES.map((type) => [type, count(value[type])])) as Usage
  return Number.isNaN(sumOf(usage)) ? undefined : usage
}
