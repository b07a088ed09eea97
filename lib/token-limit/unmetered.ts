import { barePath } from '../api/endpoint.js'
import type { Unmetered } from '../config/token-limit.js'
import type { Call } from '../core/call.js'
import type { Problem } from './accounts.js'

const NAMES: Readonly<Record<Unmetered, string>> = {
  batch: 'Batch jobs',
  background: 'Background calls',
  websocket: 'WebSocket connections',
  session: 'Direct sessions with the provider'
}

/** An app's own `/files` or `/conversations` may well call a model, so only these are free without a proxy. */
const FREE_ANYWHERE = /\/models(?:\/[^/]+)?$|count[_-]?tokens$/i

/** An Assistants run goes on whether or not anyone listens. */
const ASSISTANT_RUN = /\/threads\/(?:[^/]+\/)?runs(?:\/[^/]+\/submit_tool_outputs)?$/i

/** So do Anthropic's hosted agents. An app may have routes of these names too. */
const AGENT_RUN = /\/v1\/(?:sessions(?:\/[^/]+\/events)?|deployments(?:\/[^/]+\/(?:run|unpause))?|dreams)$/i

/** These answer with a credential or a connection by which the client reaches the provider itself. */
const SESSION =
  /\/(?:realtime\/(?:\w+\/)?(?:client_secrets|(?:transcription_)?sessions|calls(?:\/[^/]+\/accept)?)|v1\/realtime|chatkit\/sessions|v1(?:alpha|beta)?\/auth_tokens)$/i

/** A call that generates nothing. */
export function isFree(call: Call): boolean {
  const isListed = call.endpoint.kind === 'free' && (call.hasProxy || FREE_ANYWHERE.test(call.path))
  return (isListed || isPreflight(call)) && !isWebSocket(call)
}

/** Such a call may also build on stored context. */
export function mayRunInBackground({ endpoint, path }: Call): boolean {
  return endpoint.api === 'openai_responses' || barePath(path).toLowerCase().endsWith('/interactions')
}

function isPreflight({ method, headers }: Call): boolean {
  if (method !== 'OPTIONS' || headers['access-control-request-method'] === undefined) return false
  return !Number(headers['content-length']) && headers['transfer-encoding'] === undefined
}

/** A call whose usage never passes through the gateway in a form that it can read. */
export function unmeteredKind(call: Call): Unmetered | undefined {
  if (isWebSocket(call)) return 'websocket'
  if (call.endpoint.kind === 'batch') return 'batch'
  if (call.body?.facts?.background) return 'background'
  const { api } = call.endpoint
  if (call.method !== 'POST' || (api !== 'other' && api !== 'gemini')) return undefined
  const path = barePath(call.path)
  if (SESSION.test(path)) return 'session'
  return ASSISTANT_RUN.test(path) || (call.hasProxy && AGENT_RUN.test(path)) ? 'background' : undefined
}

export function unmeteredProblem(kind: Unmetered): Problem {
  return {
    status: kind === 'websocket' ? 426 : 403,
    message: `${NAMES[kind]} are refused because their tokens cannot be counted. The gateway's operator can admit them with allow_unmetered: [${kind}].`,
    outcome: 'unmetered'
  }
}

function isWebSocket({ headers }: Call): boolean {
  const protocol = headers.upgrade ?? headers[':protocol']
  return protocol !== undefined && /websocket/i.test(String(protocol))
}
