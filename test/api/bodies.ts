import * as fc from 'fast-check'

const value = fc.oneof(fc.integer({ min: -2, max: 300 }), fc.boolean(), fc.jsonValue({ maxDepth: 2 }))
const objectOf = (names, values) =>
  fc.dictionary(fc.constantFrom(...names), values, { noNullPrototype: true })
const inner = objectOf(
  [
    'include_usage',
    'maxOutputTokens',
    'max_output_tokens',
    'maxTokens',
    'num_predict',
    'budget_tokens',
    'other'
  ],
  value
)

/** Request bodies with any value in the fields that matter. */
export const bodies = fc
  .tuple(
    objectOf(
      ['model', 'max_tokens', 'max_completion_tokens', 'max_output_tokens', 'n', 'stream', 'messages'],
      value
    ),
    objectOf(
      [
        'stream_options',
        'generationConfig',
        'generation_config',
        'inferenceConfig',
        'options',
        'thinking',
        'tools'
      ],
      fc.oneof(inner, value)
    )
  )
  .map(([plain, nested]) => ({ ...plain, ...nested }))

/** Their bytes, with or without indentation and escapes in keys. */
export const spelt = (objects) =>
  fc.tuple(objects, fc.nat(2), fc.boolean()).map(([body, indent, isEscaped]) => {
    const text = JSON.stringify(body, null, indent)
    return Buffer.from(isEscaped ? text.replaceAll('_', '\\u005f') : text)
  })
