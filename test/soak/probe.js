// Loaded into a gateway process before its own code. It answers any message with what the process holds.
import { subscribe } from 'node:diagnostics_channel'
import { peakBytes } from './peak-memory.js'

const sockets = new Set()
for (const channel of ['net.client.socket', 'net.server.socket']) {
  subscribe(channel, ({ socket }) => sockets.add(socket.once('close', () => sockets.delete(socket))))
}

process.on('message', () => {
  // Buffers are freed by the collection after the one that finds them dead.
  globalThis.gc()
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  process.send({
    heapBytes: heapUsed,
    bufferBytes: arrayBuffers,
    peakBytes: peakBytes(),
    peerPorts: Array.from(sockets, (socket) => socket.remotePort)
  })
})
process.on('disconnect', () => process.exit(1))
process.channel.unref()
