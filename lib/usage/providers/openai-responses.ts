import { count, details, type Provider, splitInclusive } from './provider.js'

/** The Responses API, and OpenAI's image and transcription endpoints. */
export const openaiResponses: Provider = {
  usagePaths: ['usage', 'response.usage'],
  finishTypes: ['response.output_text.done', 'response.function_call_arguments.done'],
  partTypePaths: ['item.type'],
  hostedToolTypes: [
    'web_search_call',
    'x_search_call',
    'file_search_call',
    'code_interpreter_call',
    'image_generation_call',
    'mcp_call',
    'mcp_list_tools',
    'program_output',
    // The client may run these two instead, but then the answer is about to end anyway.
    'shell_call',
    'tool_search_call'
  ],
  textKeys: ['text', 'arguments', 'refusal'],
  echoKeys: ['metadata', 'tools', 'instructions'],
  totalField: 'total_tokens',
  recognises: (fields) =>
    (fields.input_tokens ?? fields.output_tokens) != null &&
    (fields.total_tokens ??
      fields.input_tokens_details ??
      details(fields.output_tokens_details).reasoning_tokens) != null,
  split(fields) {
    const inputDetails = details(fields.input_tokens_details ?? fields.input_token_details)
    return splitInclusive({
      prompt: count(fields.input_tokens),
      cached: count(inputDetails.cached_tokens),
      written: count(inputDetails.cache_write_tokens),
      completion: count(fields.output_tokens),
      reasoning: count(details(fields.output_tokens_details).reasoning_tokens)
    })
  }
}
