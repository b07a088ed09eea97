import { createHash, timingSafeEqual } from 'node:crypto'
import type { FastifyReply, FastifyRequest } from 'fastify'

/** Admits a request by returning `true`. Anything else refuses it, as does a throw or a reply of its own. */
export type Authenticate = (request: FastifyRequest, reply: FastifyReply) => unknown

export interface AccessOptions {
  /** Admits requests with `Authorization: Bearer TOKEN`. */
  token?: string | undefined
  /** Asked about every request that does not have the token. */
  authenticate?: Authenticate | undefined
}

/** Long enough that guessing is of no use. */
const TOKEN = /^[\x21-\x7e]{16,}$/
const BEARER = /^Bearer +(\S+)$/i

const TOKEN_NEEDED = {
  code: 'PRAXIS_TOKEN_NEEDED',
  message: 'The admin API needs its token, as "Authorization: Bearer TOKEN".'
}
const NOT_ADMITTED = {
  code: 'PRAXIS_NOT_ADMITTED',
  message: 'The "authenticate" hook did not return true for this request.'
}
const CROSS_ORIGIN = {
  code: 'PRAXIS_CROSS_ORIGIN',
  message: 'The admin API does not answer requests from the pages of other origins.'
}

/** Digests are all of one length, so comparing them does not give away the token's. */
const digest = (text: string): Buffer => createHash('sha256').update(text).digest()

/** Returns an `onRequest` hook that lets only operators through. */
export function guard({
  token,
  authenticate
}: AccessOptions): (request: FastifyRequest, reply: FastifyReply) => Promise<unknown> {
  checkOptions({ token, authenticate })
  const expected = token === undefined ? undefined : digest(token)

  return async (request, reply) => {
    const offered = BEARER.exec(request.headers.authorization ?? '')?.[1]
    if (expected && offered && timingSafeEqual(digest(offered), expected)) return

    if (authenticate) {
      // A browser adds cookies by itself, to another site's requests too. It never adds the token.
      if (isCrossOrigin(request)) {
        return reply.code(403).send(CROSS_ORIGIN)
      }
      const verdict = await authenticate(request, reply)
      if (reply.sent) return reply
      if (verdict === true) return
    }

    return reply
      .code(401)
      .header('www-authenticate', 'Bearer')
      .send(expected ? TOKEN_NEEDED : NOT_ADMITTED)
  }
}

function checkOptions({ token, authenticate }: AccessOptions): void {
  if (token === undefined && authenticate === undefined) {
    throw new TypeError('The admin API can lift any limit, so it needs a "token" or an "authenticate" hook')
  }
  if (token !== undefined && !(typeof token === 'string' && TOKEN.test(token))) {
    throw new TypeError('The admin "token" must be at least 16 visible ASCII characters, with no spaces')
  }
  if (authenticate !== undefined && !(typeof authenticate === 'function' && authenticate.length < 3)) {
    throw new TypeError('"authenticate" must be a function of (request, reply) that returns true to admit')
  }
}

/** Browsers send `Sec-Fetch-Site` only to HTTPS and loopback. Other clients send neither header. */
function isCrossOrigin({ headers: { origin, 'sec-fetch-site': site }, host }: FastifyRequest): boolean {
  if (site !== undefined) return site !== 'same-origin' && site !== 'none'
  return origin !== undefined && !(URL.canParse(origin) && new URL(origin).host === host)
}
