import type { Api } from './call.js'

interface ApiError {
  status: number
  message: string
  /** The wait is too long to retry. */
  quota: boolean
  retryAfterSeconds: number | undefined
}

type Names = readonly [
  openaiType: string,
  openaiCode: string,
  anthropic: string,
  google: string,
  bedrock: string
]

const INVALID = 'invalid_request_error'
const BAD_REQUEST: Names = [INVALID, 'invalid_request', INVALID, 'INVALID_ARGUMENT', 'ValidationException']
const SERVER_ERROR: Names = [
  'server_error',
  'internal_error',
  'api_error',
  'INTERNAL',
  'InternalServerException'
]
const QUOTA: Names = [
  'insufficient_quota',
  'insufficient_quota',
  'rate_limit_error',
  'RESOURCE_EXHAUSTED',
  'ServiceQuotaExceededException'
]

const NAMES: Readonly<Record<number, Names>> = {
  401: [
    'authentication_error',
    'unauthenticated',
    'authentication_error',
    'UNAUTHENTICATED',
    'UnrecognizedClientException'
  ],
  403: [
    'permission_error',
    'permission_denied',
    'permission_error',
    'PERMISSION_DENIED',
    'AccessDeniedException'
  ],
  413: [INVALID, 'request_too_large', 'request_too_large', 'INVALID_ARGUMENT', 'ValidationException'],
  429: ['tokens', 'rate_limit_exceeded', 'rate_limit_error', 'RESOURCE_EXHAUSTED', 'ThrottlingException'],
  503: ['server_error', 'service_unavailable', 'api_error', 'UNAVAILABLE', 'ServiceUnavailableException']
}

function retryInfo(seconds: number | undefined): object[] | undefined {
  if (seconds === undefined) return undefined
  return [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: `${seconds}s` }]
}

/** An error as the called API would send it, so that its SDK raises its own error class. */
export function errorResponse(api: Api, error: ApiError): { body: string; headers: Record<string, string> } {
  const { status, message } = error
  const [type, code, anthropic, google, bedrock] = error.quota
    ? QUOTA
    : (NAMES[status] ?? (status < 500 ? BAD_REQUEST : SERVER_ERROR))
  const respond = (body: object, headers?: Record<string, string>): ReturnType<typeof errorResponse> => ({
    body: JSON.stringify(body),
    headers: { 'content-type': 'application/json; charset=utf-8', ...headers }
  })

  switch (api) {
    case 'anthropic':
      return respond({ type: 'error', error: { type: anthropic, message } })
    case 'gemini':
      return respond({
        error: { code: status, message, status: google, details: retryInfo(error.retryAfterSeconds) }
      })
    case 'bedrock_converse':
    case 'bedrock_invoke':
      return respond({ message }, { 'x-amzn-errortype': bedrock })
    case 'cohere':
      return respond({ message })
    case 'ollama':
      return respond({ error: message })
    default:
      return respond({ error: { message, type, param: null, code } })
  }
}
