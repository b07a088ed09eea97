import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import type { FastifyInstance } from 'fastify'
import { register, type Registry } from 'prom-client'
import { praxisAdmin } from '../admin/index.js'
import { createGateway, type GatewayInstance, type GatewayOptions } from './gateway.js'
import { handleError, sendError } from './serve/proxy.js'
import { createQuietApp } from './serve/quiet-app.js'

export const DEFAULT_HOST = '127.0.0.1'
export const DEFAULT_PORT = 8000
export const DEFAULT_ADMIN_PORT = 8001

/** Room for the thousands of streams that may reconnect at once. */
const BACKLOG = 4096

const NOT_FOUND = 'Not found. This listener is for metrics, health and admin; the proxy has its own port.'
const ADMIN_IS_OFF = 'The admin page and API are off until PRAXIS_ADMIN_TOKEN is set.'

/** Addresses given here win over those in a Praxis file. */
export interface StartOptions extends GatewayOptions {
  host?: string
  port?: number
  adminHost?: string
  adminPort?: number
  /** Turns on the admin API and page. */
  adminToken?: string
}

export interface RunningGateway {
  readonly app: GatewayInstance
  /** One for each listener. */
  readonly urls: readonly string[]
  readonly adminUrl: string
  /** Fails readiness, drains, and then closes the second listener too. */
  stop(): Promise<void>
}

/** Starts a gateway with its second listener, which serves metrics, health and the admin API. */
export async function startGateway(file: string, options: StartOptions = {}): Promise<RunningGateway> {
  const { host, port, adminHost, adminPort, adminToken, ...gatewayOptions } = options
  const app = await createGateway(file, gatewayOptions)
  const servers: Server[] = []
  let stopped: Promise<void> | undefined
  const admin = createAdminApp(app, options.registry ?? register, adminToken, () => stopped === undefined)

  async function close(): Promise<void> {
    for (const server of servers) server.close()
    await app.close()
    await admin.close()
  }

  try {
    const { listeners, adminAddress } = app.gateway.description
    const [first, ...others] = listeners
    await admin.ready()
    await app.listen({
      host: host ?? first!.address?.host ?? DEFAULT_HOST,
      port: port ?? first!.address?.port ?? DEFAULT_PORT,
      backlog: BACKLOG
    })
    for (const { name, address } of others) {
      const server = app.gateway.createListener(name)
      servers.push(server)
      await once(
        server.listen({ host: host ?? address!.host, port: address!.port, backlog: BACKLOG }),
        'listening'
      )
      app.log.info(`Listener ${name} listening at ${urlOf(server)}`)
    }
    await admin.listen({
      host: adminHost ?? adminAddress?.host ?? DEFAULT_HOST,
      port: adminPort ?? adminAddress?.port ?? DEFAULT_ADMIN_PORT,
      listenTextResolver: (address) => `Metrics and health listening at ${address}`
    })
  } catch (error) {
    await close()
    throw error
  }
  return {
    app,
    urls: [app.server, ...servers].map(urlOf),
    adminUrl: urlOf(admin.server),
    stop: () => (stopped ??= close())
  }
}

function createAdminApp(
  app: GatewayInstance,
  registry: Registry,
  token: string | undefined,
  isReady: () => boolean
): FastifyInstance {
  const admin = createQuietApp({
    loggerInstance: app.log,
    frameworkErrors: handleError,
    forceCloseConnections: true
  })
  admin.setNotFoundHandler((_request, reply) =>
    sendError(reply, 404, token === undefined ? `${NOT_FOUND} ${ADMIN_IS_OFF}` : NOT_FOUND)
  )
  admin.get('/livez', (_request, reply) => reply.send('ok\n'))
  admin.get('/readyz', (_request, reply) =>
    isReady() ? reply.send('ok\n') : reply.code(503).send('draining\n')
  )
  admin.get('/metrics', async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics())
  )
  if (token !== undefined) admin.register(praxisAdmin, { praxis: app.praxis, registry, token })
  return admin
}

function urlOf(server: Server): string {
  const { address, family, port } = server.address() as AddressInfo
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`
}
