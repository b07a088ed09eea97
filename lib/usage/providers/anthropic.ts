import { count, details, type Provider } from './provider.js'

/** Far more than any request makes. It bounds the work that each later event of a corrupt stream causes. */
const MAX_PASSES = 1000

export const anthropic: Provider = {
  usagePaths: ['usage'],
  openingUsagePaths: ['message.usage'],
  finishPaths: ['delta.stop_reason'],
  finishTypes: ['content_block_stop'],
  partTypePaths: ['content_block.type'],
  hostedToolTypes: [
    'server_tool_use',
    'mcp_tool_use',
    // A turn that was paused goes on with the result.
    'web_search_tool_result',
    'web_fetch_tool_result',
    'code_execution_tool_result',
    'bash_code_execution_tool_result',
    'text_editor_code_execution_tool_result',
    'tool_search_tool_result',
    'advisor_tool_result',
    'mcp_tool_result'
  ],
  textKeys: ['text', 'thinking', 'partial_json', 'content', 'completion'],
  argumentKeys: ['input'],
  echoKeys: ['source'],
  recognises: (fields) => (fields.input_tokens ?? fields.output_tokens) != null,
  split(fields) {
    // The top-level counts cover the passes of type `message`. Compaction and advisors come on top.
    const iterations: unknown[] = Array.isArray(fields.iterations)
      ? fields.iterations.slice(0, MAX_PASSES)
      : []
    const usage = { input: 0, cached_input: 0, cache_write: 0, output: 0, reasoning: 0 }
    for (const pass of [fields, ...iterations.map(details).filter(({ type }) => type !== 'message')]) {
      usage.input += count(pass.input_tokens)
      usage.cached_input += count(pass.cache_read_input_tokens)
      usage.cache_write += count(pass.cache_creation_input_tokens)
      usage.output += count(pass.output_tokens)
    }
    usage.reasoning = Math.min(count(details(fields.output_tokens_details).thinking_tokens), usage.output)
    usage.output -= usage.reasoning
    return usage
  }
}
