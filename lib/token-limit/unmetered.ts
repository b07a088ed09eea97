import { barePath } from '../api/endpoint.js'
import type { Unmetered } from '../config/token-limit.js'
import type { Call } from '../core/call.js'
import type { Problem } from './accounts.js'

const NAMES: Readonly<Record<Unmetered, string>> = {
  batch: 'Batch jobs',
  background: 'Background calls',
  websocket: 'WebSocket connections'
}

/** An app's own `/files` or `/conversations` may well call a model, so only these are free without a proxy. */
const FREE_ANYWHERE = /\/models(?:\/[^/]+)?$|count[_-]?tokens$/i

/** An Assistants run goes on whether or not anyone listens. */
const ASSISTANT_RUN = /\/threads\/(?:[^/]+\/)?runs(?:\/[^/]+\/submit_tool_outputs)?$/i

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
  const startsRun =
    call.endpoint.api === 'other' && call.method === 'POST' && ASSISTANT_RUN.test(barePath(call.path))
  return startsRun || call.body?.facts?.background ? 'background' : undefined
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
