import { createServer, type Server, type Socket } from 'node:net'
import type { FastifyInstance, FastifyReply, FastifyRequest, FastifyServerOptions } from 'fastify'
import { gatewayOptions } from '../../schemas/gateway/options.js'
import type { Environment } from '../config/env.js'
import { Place } from '../config/place.js'
import { validate } from '../config/validate.js'
import type { Host } from '../plugin/fastify-call.js'
import { createHost } from '../plugin/host.js'
import type { PraxisRateLimitOptions } from '../plugin/options.js'
import { existingCall, runFilters } from '../plugin/run-filters.js'
import type { Description } from './description.js'
import { formatFault, GatewayFileError } from './file/faults.js'
import { loadFile } from './load.js'
import { bodySpace } from './serve/body-space.js'
import { Configuration } from './serve/configuration.js'
import { drainOnClose } from './serve/drain.js'
import type { Exchange } from './serve/exchange.js'
import { handleError, NO_ROUTE, NO_SERVICE, registerProxy, sendError } from './serve/proxy.js'
import { createQuietApp } from './serve/quiet-app.js'
import { UpstreamClients } from './serve/upstream-clients.js'

export const DEFAULT_DRAIN_TIMEOUT_MS = 25_000

/** The plugin's options and a few more. `subject` and `attributes` identify requests that have no consumer. */
export interface GatewayOptions extends Omit<PraxisRateLimitOptions, 'filters'> {
  /** Fastify's logger options. The default logs at `info`. */
  logger?: FastifyServerOptions['logger']
  /** Whose `X-Forwarded-*` headers to believe, as in Fastify. */
  trustProxy?: FastifyServerOptions['trustProxy']
  /** Where the file's variables are read. The default is `process.env`. */
  env?: Environment
  /** How long `close()` waits for open calls before it ends them. */
  drainTimeoutMs?: number
}

export type GatewayInstance = FastifyInstance & { readonly gateway: Gateway }

/** A host whose callers are the consumers that the gateway's own steps have found. */
export function createGatewayHost(app: FastifyInstance, options: PraxisRateLimitOptions): Host {
  const { engine, identify } = createHost(app, options)
  return {
    engine,
    bodySpace,
    identify: (request) => (existingCall(request) as Exchange).consumer?.identity ?? identify(request)
  }
}

/** Serves one file, and swaps in its later versions. */
export class Gateway {
  private readonly host: Host
  private configuration: Configuration | undefined
  private lastLoad: Promise<unknown> = Promise.resolve()
  private readonly listenerOf = new WeakMap<object, string>()

  constructor(
    private readonly app: FastifyInstance,
    private readonly file: string,
    private readonly options: GatewayOptions
  ) {
    const clients = new UpstreamClients()
    // Close hooks run last to first: drain, settle, and only then drop the upstream connections.
    app.addHook('onClose', () => clients.close())
    this.host = createGatewayHost(app, options)
    drainOnClose(
      app,
      this.host.engine,
      () =>
        options.drainTimeoutMs ?? this.configuration?.description.drainTimeoutMs ?? DEFAULT_DRAIN_TIMEOUT_MS
    )
    app.setErrorHandler(handleError)
    app.setNotFoundHandler((_request, reply) => sendError(reply, 404, NO_ROUTE))
    app.register(() => this.reload())
    registerProxy(app, clients, (request, reply, done) => this.admit(request, reply, done))
  }

  /** What the file in service says. */
  get description(): Description {
    return this.configuration!.description
  }

  /** Reads the file again. Open calls and usage carry over. If it rejects, the running configuration stays. */
  reload(): Promise<void> {
    const load = this.lastLoad.then(() => this.load())
    this.lastLoad = load.catch(() => {})
    return load
  }

  /** A server, not yet listening, for one of a Praxis file's later listeners. The app itself is the first. */
  createListener(name: string): Server {
    return createServer({ allowHalfOpen: true, noDelay: true }, (socket: Socket) => {
      this.listenerOf.set(socket, name)
      this.app.server.emit('connection', socket)
    })
  }

  private async load(): Promise<void> {
    const { engine } = this.host
    const { description, warnings } = await loadFile(this.file, {
      env: this.options.env ?? process.env,
      hasHostClient: engine.options.hostClient !== undefined
    })
    if (this.configuration && listenersOf(description) !== listenersOf(this.description)) {
      const message = 'the listeners have changed, which needs a restart'
      throw new GatewayFileError([{ origin: this.file, line: 1, column: 1, path: [], message }])
    }
    for (const warning of warnings) this.app.log.warn(formatFault(warning))
    this.configuration = await Configuration.build(description, engine)
    engine.replaceFilters(this.configuration.filters)
  }

  /** The proxy leaves the body unread, so every step can run here, in the order that the file asks for. */
  private admit(request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void): void {
    const configuration = this.configuration!
    const exchange = configuration.open(request, reply, this.host, this.listenerOf.get(request.socket))
    if (!exchange) return sendError(reply, 404, NO_ROUTE)

    runFilters(configuration.planFor(exchange).early, exchange, (error) => {
      if (error) return done(error)
      runFilters(configuration.planFor(exchange).late, exchange, (error) => {
        if (error || exchange.route.service) return done(error)
        exchange.turnAway()
        sendError(reply, 503, NO_SERVICE)
      })
    })
  }
}

function listenersOf({ listeners }: Description): string {
  return JSON.stringify(listeners.map(({ name, address }) => [name, address]))
}

/**
 * A Fastify instance that serves a Kong or Praxis file. Awaiting it, `ready()` or `listen()` loads the file.
 *
 * @example
 * const app = await createGateway('kong.yml')
 * await app.listen({ port: 8000 })
 */
export function createGateway(
  file: string,
  options: GatewayOptions = {}
): GatewayInstance & PromiseLike<GatewayInstance> {
  const place = new Place('gateway options')
  validate(gatewayOptions, { ...options }, place)
  place.throwFaults()

  const app = createQuietApp({
    logger: options.logger ?? true,
    trustProxy: options.trustProxy,
    frameworkErrors: handleError,
    // A large file takes longer to load than the default allows.
    pluginTimeout: 0
  })
  app.decorate('gateway', new Gateway(app, file, options))
  return app as unknown as GatewayInstance & PromiseLike<GatewayInstance>
}
