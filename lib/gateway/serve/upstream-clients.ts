import { isIP } from 'node:net'
import { Readable } from 'node:stream'
import { Agent, type Dispatcher } from 'undici'
import type { Upstream } from '../description.js'
import { bodySpace, SOCKET_BUFFER_BYTES } from './body-space.js'
import { UpstreamCall, type OnAnswer } from './upstream-call.js'

interface Target {
  readonly origin: string
  readonly servername: string
  readonly weight: number
  credit: number
}

/** Sends requests to the targets of one upstream. */
class UpstreamClient {
  private readonly agent: Agent
  private readonly targets: Target[]
  private readonly totalWeight: number

  constructor(private readonly upstream: Upstream) {
    const { targets, serverName, connectTimeoutMs, verifiesTls } = upstream
    const connect = {
      timeout: connectTimeoutMs,
      rejectUnauthorized: verifiesTls,
      highWaterMark: SOCKET_BUFFER_BYTES
    }
    // No cap on connections: each open stream takes one for minutes, and others would queue behind it.
    // No HTTP/2: reusing a body's buffer and repeating a call both rest on a call having its own socket.
    this.agent = new Agent({ connect, allowH2: false })
    this.targets = targets.map((target) => {
      // Left to itself, undici checks the certificate against `Host`, which a client may have chosen.
      const name = serverName ?? new URL(target.origin).hostname
      return { ...target, servername: isIP(name) || name.startsWith('[') ? '' : name, credit: 0 }
    })
    this.totalWeight = targets.reduce((sum, { weight }) => sum + weight, 0)
  }

  request(options: Dispatcher.RequestOptions, done: OnAnswer): void {
    const { body } = options
    options.headersTimeout = options.bodyTimeout = this.upstream.readTimeoutMs
    if (body instanceof Readable) {
      // undici destroys a stream when it cannot connect, which would leave nothing to send again.
      const unread = { [Symbol.asyncIterator]: () => chunksOf(body) }
      options.body = unread as unknown as Readable
    }
    this.attempt(options, this.upstream.retries, done)
  }

  close(): Promise<void> {
    return this.agent.destroy()
  }

  private attempt(options: Dispatcher.RequestOptions, retriesLeft: number, done: OnAnswer): void {
    const { origin, servername } = this.nextTarget()
    const call = new UpstreamCall((error, answer) => {
      if (error && retriesLeft > 0 && isSafeToRepeat(error, options))
        this.attempt(options, retriesLeft - 1, done)
      else done(error, answer)
    })
    this.agent.dispatch(Object.assign(options, { origin, servername }), call)
  }

  /** Smooth weighted round robin: a heavy target's turns are spread out. */
  private nextTarget(): Target {
    let chosen = this.targets[0]!
    for (const target of this.targets) {
      target.credit += target.weight
      if (target.credit > chosen.credit) chosen = target
    }
    chosen.credit -= this.totalWeight
    return chosen
  }
}

/** After a chunk that fills its socket, undici asks for the next when the socket has drained or closed. */
async function* chunksOf(body: Readable): AsyncGenerator<Buffer> {
  for await (const chunk of body.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    yield chunk
    bodySpace.reuse(chunk)
  }
}

/** A call that the provider may have had is never repeated, because it would be billed twice. */
function isSafeToRepeat(error: NodeJS.ErrnoException, { method }: Dispatcher.RequestOptions): boolean {
  if (error instanceof AggregateError || error.syscall === 'connect') return true
  if (error.code === 'UND_ERR_CONNECT_TIMEOUT') return true
  return (
    (method === 'GET' || method === 'HEAD') &&
    (error.code === 'UND_ERR_SOCKET' || error.code === 'ECONNRESET')
  )
}

/**
 * The proxy's transport. The proxy tells it nothing but an origin, so each upstream gets a made-up one.
 * Clients outlive a reload, and so do their connections.
 */
export class UpstreamClients {
  private readonly bySettings = new Map<string, string>()
  private readonly origins = new WeakMap<Upstream, string>()
  private readonly clients = new Map<unknown, UpstreamClient>()

  originOf(upstream: Upstream): string {
    let origin = this.origins.get(upstream)
    if (origin !== undefined) return origin
    const settings = JSON.stringify(upstream)
    origin = this.bySettings.get(settings) ?? `http://upstream-${this.clients.size}.invalid`
    if (!this.clients.has(origin)) this.clients.set(origin, new UpstreamClient(upstream))
    this.bySettings.set(settings, origin)
    this.origins.set(upstream, origin)
    return origin
  }

  request(options: Dispatcher.RequestOptions, done: OnAnswer): void {
    this.clients.get(options.origin)!.request(options, done)
  }

  async close(): Promise<void> {
    await Promise.all([...this.clients.values()].map((client) => client.close()))
  }
}
