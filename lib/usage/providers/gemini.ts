import { count, type Provider, splitInclusive } from './provider.js'

/** Gemini and Vertex. */
export const gemini: Provider = {
  usagePaths: ['usageMetadata'],
  finishPaths: ['candidates[].finishReason', 'promptFeedback.blockReason'],
  textKeys: ['text'],
  argumentKeys: ['args', 'executableCode'],
  echoKeys: ['groundingMetadata'],
  hasRunningTotals: true,
  totalField: 'totalTokenCount',
  recognises: (fields) =>
    (fields.promptTokenCount ?? fields.candidatesTokenCount ?? fields.totalTokenCount) != null,
  split(fields) {
    const reasoning = count(fields.thoughtsTokenCount)
    return splitInclusive({
      prompt: count(fields.promptTokenCount) + count(fields.toolUsePromptTokenCount),
      cached: count(fields.cachedContentTokenCount),
      written: 0,
      completion: count(fields.candidatesTokenCount) + reasoning,
      reasoning
    })
  }
}
