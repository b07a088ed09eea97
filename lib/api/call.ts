/** The API that a request calls. It decides the error shape and where the output cap goes. */
export type Api =
  | 'openai_chat'
  | 'openai_completions'
  | 'openai_responses'
  | 'anthropic'
  | 'gemini'
  | 'bedrock_converse'
  | 'bedrock_invoke'
  | 'cohere'
  | 'ollama'
  | 'other'

/** What the method and path say about a call. */
export interface Endpoint {
  readonly api: Api
  /** `free` generates nothing. `batch` generates later, where we cannot see it. */
  readonly kind: 'metered' | 'free' | 'batch'
  /** The model, where the API puts it in the path. */
  readonly model: string | undefined
  /** False for embeddings and the like, which bill input only. */
  readonly hasOutput: boolean
}

/** What a JSON request body says about a call. */
export interface BodyFacts {
  readonly model: string | undefined
  /** Other models that its tools run, such as Anthropic's advisor. */
  readonly toolModels: readonly string[]
  /** Providers would disagree on which model it names. */
  readonly modelIsAmbiguous: boolean
  /** It has a field that we read, in another letter case. Go's JSON parser, and so Ollama, takes that; others do not. */
  readonly hasTwins: boolean
  /** The largest output cap in the body, for one choice. A positive safe integer. */
  readonly outputCap: number | undefined
  /** The fields that hold a cap, such as `options.num_predict`. None when one holds something else. */
  readonly capFields: readonly string[]
  /** How many outputs are generated: `n`, `best_of` or `candidateCount`, for each prompt. At least 1. */
  readonly choices: number
  /** The body's size without its inline media. */
  readonly textBytes: number
  /** How many pieces of inline base64 media it holds, and images by their address. */
  readonly mediaCount: number
  /** It holds or names a document or a recording, whose size in tokens we cannot tell. */
  readonly hasFiles: boolean
  readonly stream: boolean
  /** `stream_options.include_usage` is true. */
  readonly includesUsage: boolean
  readonly background: boolean
  /** It builds on context that the provider stores, so its size says little about its input. */
  readonly usesStoredContext: boolean
  /** The lowest output cap that the provider would accept with this body, thinking budget included. */
  readonly lowestCap: number
}
