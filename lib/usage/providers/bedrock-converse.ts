import { count, type Provider } from './provider.js'

export const bedrockConverse: Provider = {
  usagePaths: ['usage'],
  finishPaths: ['stopReason', 'messageStop.stopReason'],
  textKeys: ['text', 'input'],
  argumentKeys: ['input'],
  echoKeys: ['trace'],
  totalField: 'totalTokens',
  recognises: (fields) => (fields.inputTokens ?? fields.outputTokens) != null,
  split: (fields) => ({
    input: count(fields.inputTokens),
    cached_input: count(fields.cacheReadInputTokens ?? fields.cacheReadInputTokenCount),
    cache_write: count(fields.cacheWriteInputTokens ?? fields.cacheWriteInputTokenCount),
    output: count(fields.outputTokens),
    reasoning: 0
  })
}
