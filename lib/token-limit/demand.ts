import type { Call } from '../engine/call.js'

/** What a request asks of the model, as far as it has been read. */
export interface Demand {
  readonly model: string | undefined
  /** Undefined when the body was not read and its length was not declared. */
  readonly textBytes: number | undefined
  readonly mediaCount: number
  /** For one choice. */
  readonly outputCap: number | undefined
  readonly choices: number
  readonly hasOutput: boolean
}

export const BYTES_PER_TOKEN = 4

/** What providers charge for an image of ordinary size. Its bytes say little. */
const TOKENS_PER_MEDIA = 1000

export function demandOf({ body, headers, endpoint, model }: Call): Demand {
  const facts = body?.facts
  const isUpload = body ? body.kind === 'upload' : isMultipart(headers)
  return {
    model,
    textBytes: facts?.textBytes ?? body?.size ?? (isUpload ? 0 : declaredLength(headers)),
    mediaCount: facts?.mediaCount ?? (isUpload ? 1 : 0),
    outputCap: facts?.outputCap,
    choices: facts?.choices ?? 1,
    hasOutput: endpoint.hasOutput
  }
}

export function inputTokens({ textBytes = 0, mediaCount }: Demand, bytesPerToken = BYTES_PER_TOKEN): number {
  return Math.ceil(textBytes / bytesPerToken) + mediaCount * TOKENS_PER_MEDIA
}

/** For all choices together. */
export function totalOutputCap({ outputCap, choices }: Demand): number | undefined {
  return outputCap === undefined ? undefined : Math.min(outputCap * choices, Number.MAX_SAFE_INTEGER)
}

export function isMultipart(headers: Call['headers']): boolean {
  return /^multipart\//i.test(String(headers['content-type']))
}

/** The body's size, where the headers give it: the length of an encoded body is not its size. */
export function declaredLength(headers: Call['headers']): number | undefined {
  const length = headers['content-length']
  return length === undefined || headers['content-encoding'] !== undefined ? undefined : Number(length)
}
