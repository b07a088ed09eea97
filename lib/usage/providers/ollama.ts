import { count, type Provider } from './provider.js'

/** Ollama's own API, which has its counts at the top level. */
export const ollama: Provider = {
  usagePaths: ['prompt_eval_count', 'eval_count'],
  finishPaths: ['done'],
  textKeys: ['content', 'response', 'thinking'],
  argumentKeys: ['arguments'],
  recognises: (fields) => (fields.prompt_eval_count ?? fields.eval_count) != null,
  split: (fields) => ({
    input: count(fields.prompt_eval_count),
    cached_input: 0,
    cache_write: 0,
    output: count(fields.eval_count),
    reasoning: 0
  })
}
