import { count, details, type Provider } from './provider.js'

/** Cohere bills `billed_units`, which can be far below `tokens`. Its SDK renames them to camel case. */
export const cohere: Provider = {
  usagePaths: ['usage', 'delta.usage', 'meta', 'response.meta'],
  finishPaths: ['delta.finish_reason', 'is_finished'],
  finishTypes: ['content-end', 'tool-call-end'],
  textKeys: ['text', 'thinking', 'tool_plan', 'arguments'],
  echoKeys: ['citations', 'documents'],
  recognises(fields) {
    const billed = details(fields.billed_units ?? fields.billedUnits)
    return (billed.input_tokens ?? billed.inputTokens ?? billed.output_tokens) != null
  },
  split(fields) {
    const billed = details(fields.billed_units ?? fields.billedUnits)
    return {
      input:
        count(billed.input_tokens ?? billed.inputTokens) + count(billed.image_tokens ?? billed.imageTokens),
      cached_input: 0,
      cache_write: 0,
      output: count(billed.output_tokens ?? billed.outputTokens),
      reasoning: 0
    }
  }
}
