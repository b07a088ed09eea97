import type { Unmetered } from '../config/token-limit.js'
import type { Call } from '../engine/call.js'
import type { Problem } from './accounts.js'

const NAMES: Readonly<Record<Unmetered, string>> = {
  batch: 'Batch jobs',
  background: 'Background responses',
  websocket: 'WebSocket connections'
}

/** A call that generates nothing. */
export function isFree(call: Call): boolean {
  const isPreflight = call.method === 'OPTIONS' && call.headers['access-control-request-method'] !== undefined
  return (isPreflight || call.endpoint.kind === 'free') && !isWebSocket(call)
}

/** A call whose usage never passes through the gateway in a form that it can read. */
export function unmeteredKind(call: Call): Unmetered | undefined {
  if (isWebSocket(call)) return 'websocket'
  if (call.endpoint.kind === 'batch') return 'batch'
  return call.body?.facts?.background ? 'background' : undefined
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
