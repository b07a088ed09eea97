import Fastify, { type FastifyInstance, type FastifyServerOptions } from 'fastify'

/** A Fastify app that logs nothing of a request's own text, which may hold a key. */
export function createQuietApp(options: FastifyServerOptions): FastifyInstance {
  // Early Fastify 5 has only the plain option, and later versions warn about it.
  const { LogController } = Fastify as Partial<typeof Fastify>
  const quiet = { disableRequestLogging: true }
  const app = Fastify({
    ...options,
    ...(LogController ? { logController: new LogController(quiet) } : quiet)
  })
  // Fastify logs a parse error at `trace`, and Node attaches the bytes that it could not parse.
  app.server.prependListener('clientError', (error: Error & { rawPacket?: Buffer }) => delete error.rawPacket)
  return app
}
