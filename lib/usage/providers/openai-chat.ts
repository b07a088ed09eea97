import { count, details, type Provider, splitInclusive } from './provider.js'

/** Chat, completions and embeddings: OpenAI, Azure, Groq, Mistral, DeepSeek, xAI, OpenRouter, vLLM. */
export const openaiChat: Provider = {
  usagePaths: ['usage', 'x_groq.usage'],
  finishPaths: ['choices[].finish_reason'],
  textKeys: ['content', 'text', 'arguments', 'reasoning', 'reasoning_content', 'refusal', 'transcript'],
  echoKeys: ['reasoning_details'],
  hasRunningTotals: true,
  totalField: 'total_tokens',
  recognises: (fields) =>
    (fields.prompt_tokens ?? fields.completion_tokens) != null ||
    // Some embedding and rerank servers give the total alone.
    (fields.total_tokens != null && (fields.input_tokens ?? fields.output_tokens) == null),
  split(fields) {
    const promptDetails = details(fields.prompt_tokens_details)
    const prompt = count(fields.prompt_tokens)
    const completion = count(fields.completion_tokens)
    const reasoning = count(
      details(fields.completion_tokens_details).reasoning_tokens ?? fields.reasoning_tokens
    )
    // xAI leaves reasoning out of the completion count, which only its total shows.
    const beyond = count(fields.total_tokens) - prompt - completion
    return splitInclusive({
      prompt,
      cached: count(
        promptDetails.cached_tokens ??
          fields.prompt_cache_hit_tokens ??
          fields.num_cached_tokens ??
          fields.cached_tokens
      ),
      written: count(promptDetails.cache_write_tokens),
      completion: beyond >= reasoning ? completion + reasoning : completion,
      reasoning
    })
  }
}
