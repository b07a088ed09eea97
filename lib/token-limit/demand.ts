import { bindingCap } from '../api/body-edits.js'
import { declaredLength, isMultipart } from '../core/body-headers.js'
import type { Call } from '../core/call.js'
import { BYTES_PER_TOKEN } from '../usage/usage.js'

/** What a request asks of the model, as far as it has been read. */
export interface Demand {
  readonly model: string | undefined
  /** Undefined when the body was not read and its length was not declared. */
  readonly textBytes: number | undefined
  readonly mediaCount: number
  /** For one choice. */
  readonly outputCap: number | undefined
  /** The provider is sure to obey that cap. */
  readonly isCapBinding: boolean
  readonly choices: number
  readonly hasOutput: boolean
}

/** What providers charge for an image of ordinary size. Its bytes say little. */
const TOKENS_PER_MEDIA = 1000

/** No call generates this much, and a larger estimate would soon make the counters inexact. */
export const MOST_OUTPUT_TOKENS = 1e9

export function demandOf({ body, headers, endpoint, model }: Call): Demand {
  const facts = body?.facts
  const isUpload = body ? body.kind === 'upload' : isMultipart(headers)
  return {
    model,
    textBytes: facts?.textBytes ?? body?.size ?? (isUpload ? 0 : declaredLength(headers)),
    mediaCount: facts?.mediaCount ?? (isUpload ? 1 : 0),
    outputCap: facts?.outputCap,
    isCapBinding: facts !== undefined && bindingCap(endpoint.api, facts) !== undefined,
    choices: facts?.choices ?? 1,
    hasOutput: endpoint.hasOutput || endpoint.kind === 'free'
  }
}

export function inputTokens({ textBytes = 0, mediaCount }: Demand, bytesPerToken = BYTES_PER_TOKEN): number {
  return Math.ceil(textBytes / bytesPerToken) + mediaCount * TOKENS_PER_MEDIA
}

/** For all choices together. */
export function totalOutputCap({ outputCap, choices }: Demand): number | undefined {
  return outputCap === undefined ? undefined : Math.min(outputCap * choices, MOST_OUTPUT_TOKENS)
}
