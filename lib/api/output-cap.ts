/** A field's name, after the name of the object that holds it unless that is the body. */
export type FieldPath = readonly [string] | readonly [string, string]

export const GEMINI_CONFIGS = ['generationConfig', 'generation_config'] as const

export const GEMINI_CAPS: readonly FieldPath[] = GEMINI_CONFIGS.flatMap((config): FieldPath[] => [
  [config, 'maxOutputTokens'],
  [config, 'max_output_tokens']
])

/** InvokeModel takes each model family's own body. */
export const BEDROCK_INVOKE_CAPS: readonly FieldPath[] = [
  ['max_tokens'],
  ['max_completion_tokens'],
  ['max_tokens_to_sample'],
  ['max_gen_len'],
  ['maxTokens'],
  ['inferenceConfig', 'maxTokens'],
  ['inferenceConfig', 'max_new_tokens'],
  ['textGenerationConfig', 'maxTokenCount']
]

/** Every field that caps the output in some API. */
export const CAP_FIELDS: readonly FieldPath[] = [
  ...BEDROCK_INVOKE_CAPS,
  ...GEMINI_CAPS,
  ['max_output_tokens'],
  ['options', 'num_predict']
]

/** A positive number as a safe integer. Anything else is no cap. */
export function asCap(value: unknown): number | undefined {
  return typeof value === 'number' && value > 0
    ? Math.min(Math.ceil(value), Number.MAX_SAFE_INTEGER)
    : undefined
}
