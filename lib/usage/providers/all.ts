import { anthropic } from './anthropic.js'
import { bedrockConverse } from './bedrock-converse.js'
import { bedrockInvoke } from './bedrock-invoke.js'
import { cohere } from './cohere.js'
import { gemini } from './gemini.js'
import { ollama } from './ollama.js'
import { openaiChat } from './openai-chat.js'
import { openaiResponses } from './openai-responses.js'
import type { Provider } from './provider.js'

/** The first provider that recognises a usage object reads it. */
export const PROVIDERS: readonly Provider[] = [
  openaiChat,
  openaiResponses,
  anthropic,
  gemini,
  bedrockConverse,
  bedrockInvoke,
  cohere,
  ollama
]
