import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { crc32 } from 'node:zlib'
import { bodyOf, pathOf } from './calls.js'
import { codingHeader, encode } from './codings.js'

const HANG_MS = 90_000
const RETRY_MS = 250

/** The `client` of the scenes. */
const CLIENTS = {
  read: ({ request, wire }) => request.end(wire),
  readSlowly({ request, wire }) {
    request.end(wire).on('response', (response) => {
      let pauses = 4
      response.on('data', () => {
        if (pauses-- > 0) setTimeout(() => response.resume(), 25, response.pause())
      })
    })
  },
  leaveInUpload: ({ request, wire, leave }) => request.write(wire.subarray(0, wire.length >> 1), leave),
  leaveAtOnce: ({ request, wire, leave }) => request.end(wire, leave),
  leaveSoon: ({ request, wire, leave }) => request.end(wire, () => setTimeout(leave, 8)),
  leaveOnArrival({ request, wire, leave, live }) {
    live.onArrival = leave
    request.end(wire)
  },
  leaveOnData({ request, wire, leave }) {
    request
      .end(wire)
      .on('response', (response) => response.statusCode === 200 && response.once('data', leave))
  }
}

/** One request. Its outcome is `{ status, requestsLeft, isComplete, checksum, hasLeft, hasHung }`. */
async function attempt(call, agent) {
  const body = bodyOf(call)
  const wire = encode(body, call.requestCoding)
  const request = http.request(call.gateway.url + pathOf(call), {
    method: 'POST',
    agent,
    headers: {
      apikey: `${call.tenant}-key`,
      'x-rule': call.scene.rule,
      'content-type': 'application/json',
      'accept-encoding': 'gzip, deflate, br',
      ...codingHeader(call.requestCoding),
      ...(call.isChunked ? { 'transfer-encoding': 'chunked' } : { 'content-length': wire.length })
    }
  })
  const outcome = { checksum: 0 }
  const endAs = (flag) => () => {
    outcome[flag] = true
    request.destroy()
  }
  const timer = setTimeout(endAs('hasHung'), HANG_MS)
  const ended = new Promise((resolve) => {
    request.on('error', () => {})
    request.on('close', () => outcome.status ?? resolve())
    request.on('response', (response) => {
      outcome.status = response.statusCode
      outcome.requestsLeft = response.headers['x-ratelimit-remaining']
      response.on('data', (chunk) => (outcome.checksum = crc32(chunk, outcome.checksum)))
      response.on('error', () => {}).on('close', () => resolve((outcome.isComplete = response.complete)))
    })
  })
  Object.assign(call, { bodyBytes: body.length, sentAt: Date.now(), live: { ended } })
  CLIENTS[call.scene.client]({ request, wire, leave: endAs('hasLeft'), live: call.live })
  await ended
  clearTimeout(timer)
  call.live = undefined
  return outcome
}

/** Makes the call, and like an SDK tries again while the store is down. Sets `outcome` and `requests`. */
export async function makeCall(call, agent) {
  const deadline = Date.now() + HANG_MS
  for (call.requests = 1; ; call.requests++) {
    call.outcome = await attempt(call, agent)
    const { status, hasLeft } = call.outcome
    if (status !== 503 || hasLeft || !call.gateway.backend || Date.now() > deadline) return
    await sleep(RETRY_MS)
  }
}
