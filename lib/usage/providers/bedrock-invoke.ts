import type { JsonObject } from '../../json/syntax.js'
import { count, type Provider } from './provider.js'

/** InvokeModel. The body is the model's own; Bedrock adds its counts to the last event, or as headers. */
export const bedrockInvoke: Provider = {
  usagePaths: ['amazon-bedrock-invocationMetrics'],
  textKeys: ['outputText', 'generation'],
  recognises: (fields) => (fields.inputTokenCount ?? fields.outputTokenCount) != null,
  split: (fields) => ({
    input: count(fields.inputTokenCount),
    cached_input: count(fields.cacheReadInputTokenCount),
    cache_write: count(fields.cacheWriteInputTokenCount),
    output: count(fields.outputTokenCount),
    reasoning: 0
  })
}

function numberIn(header: unknown): unknown {
  return typeof header === 'string' && /^\d+$/.test(header) ? Number(header) : header
}

/** The usage headers, as the fields that a stream would have. */
export function usageInHeaders(header: (name: string) => unknown): JsonObject | undefined {
  const input = header('x-amzn-bedrock-input-token-count')
  if (input === undefined || input === null) return undefined
  return {
    inputTokenCount: numberIn(input),
    cacheReadInputTokenCount: numberIn(header('x-amzn-bedrock-cache-read-input-token-count')),
    cacheWriteInputTokenCount: numberIn(header('x-amzn-bedrock-cache-write-input-token-count')),
    outputTokenCount: numberIn(header('x-amzn-bedrock-output-token-count'))
  }
}
