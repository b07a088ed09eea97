import { once } from 'node:events'
import type { Socket } from 'node:net'
import type { FastifyInstance } from 'fastify'
import type { Engine } from '../../engine/engine.js'

const SWEEP_MS = 50

/** Makes `app.close()` wait for open calls. At the deadline it ends them, and they settle on what was observed. */
export function drainOnClose(app: FastifyInstance, engine: Engine, timeoutMs: () => number): void {
  const { server } = app
  // The server does not wait for the sockets that other listeners hand it.
  const sockets = new Set<Socket>()
  server.on('connection', (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))))

  let deadline = 0
  let sweep: NodeJS.Timeout | undefined
  app.addHook('preClose', (done) => {
    deadline = performance.now() + timeoutMs()
    // A connection that falls idle from now on would otherwise stay for its keep-alive time.
    sweep = setInterval(() => {
      if (performance.now() < deadline) server.closeIdleConnections()
      else for (const socket of sockets) socket.destroy()
    }, SWEEP_MS)
    done()
  })
  app.addHook('onClose', async () => {
    for (const socket of sockets) await once(socket, 'close').catch(() => {})
    clearInterval(sweep)
    // A call whose client has left may still be answered, and billed.
    await engine.openCalls.drain(Math.max(0, deadline - performance.now()))
  })
}
