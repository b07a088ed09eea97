// One side of a case, in a process of its own. It builds a gateway and answers the parent's questions.
import { once } from 'node:events'

process.on('disconnect', () => process.exit(0))
const [{ module, name, options }] = await once(process, 'message')
const { app, counted } = await (await import(module))[name](options)

const answers = {
  cpuMicros() {
    const { user, system } = process.cpuUsage()
    return user + system
  },
  tokens: () => counted?.() ?? 0,
  memoryUsage() {
    // Buffers are freed in the background, and the second collection waits for that.
    globalThis.gc()
    globalThis.gc()
    return process.memoryUsage()
  }
}

process.on('message', async (question) => process.send(await answers[question]()))
await app.listen({ port: 0, host: '127.0.0.1' })
process.send(app.server.address().port)
