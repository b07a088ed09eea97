// Both ends of a proxied call: the clients and the upstream. They speak HTTP on raw sockets from prepared
// bytes, so that they need less CPU than the gateway between them.
//
// A load is { path, headers(n), body, answer: { headers, chunks, streamed }, paced, delayMs, tokens }. With `paced` the
// upstream writes an event only when the client has the one before, so the gateway gets each in a read of its
// own, as it does from a model. Otherwise the whole answer is written at once. `delayMs` passes before
// the answer's first byte.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/** How many different requests a load has. `headers(n)` is asked for each. */
const CALLERS = 1000

const HEAD_END = '\r\n\r\n'
const LAST_CHUNK = Buffer.from('0\r\n\r\n')
const readSpace = Buffer.allocUnsafeSlow(256 * 1024)

function headOf(firstLine, headers) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`)
  return Buffer.from([firstLine, ...lines].join('\r\n') + HEAD_END)
}

/** Returns the head that `bytes` start with, and how much of a body of declared length is still to come. */
function readHead(bytes) {
  const end = bytes.indexOf(HEAD_END)
  if (end < 0) throw new Error('An HTTP head came in pieces')
  const head = bytes.toString('latin1', 0, end)
  const length = /^content-length: (\d+)/im.exec(head)?.[1]
  return { head, missing: length && end + HEAD_END.length + Number(length) - bytes.length }
}

/** The answer as the upstream writes it. */
function writesOf({ answer: { headers, chunks, streamed }, paced }) {
  const framing = streamed ? { 'transfer-encoding': 'chunked' } : { 'content-length': chunks[0].length }
  const head = headOf('HTTP/1.1 200 OK', { ...headers, ...framing })
  if (!streamed) return [Buffer.concat([head, chunks[0]])]
  const events = chunks.map((chunk) =>
    Buffer.concat([Buffer.from(`${chunk.length.toString(16)}\r\n`), chunk, Buffer.from('\r\n')])
  )
  if (!paced) return [Buffer.concat([head, ...events, LAST_CHUNK])]
  // The usage event goes with the closing one, because a gateway may keep it from the client.
  const last = Buffer.concat([...events.slice(-2), LAST_CHUNK])
  return [Buffer.concat([head, events[0]]), ...events.slice(1, -2), last]
}

function prepare(load) {
  const { path, body, paced, delayMs } = load
  const heads = Array.from({ length: CALLERS }, (_, n) =>
    headOf(`${body ? 'POST' : 'GET'} ${path} HTTP/1.1`, {
      host: 'gateway.test',
      'x-call': n,
      ...(body && { 'content-type': 'application/json', 'content-length': body.length }),
      ...load.headers?.(n)
    })
  )
  return { heads, body, paced, delayMs, writes: load.answer ? writesOf(load) : [] }
}

/** Starts an upstream. `use(load)` sets the load, and `open` gives clients of a gateway in front of it. */
export async function startTraffic() {
  let prepared
  /** For each call in flight, what writes its next event. */
  const nextWrite = new Array(CALLERS).fill(undefined)
  const sockets = new Set()

  const server = createServer({ noDelay: true }, (socket) => {
    let head
    let missing = 0
    sockets.add(socket)
    socket.on('error', () => {})
    socket.on('data', (bytes) => {
      if (missing === 0) ({ head, missing } = readHead(bytes))
      else missing -= bytes.length
      if (missing === undefined) throw new Error('The gateway sent a request without a content-length')
      if (missing > 0) return
      const { writes, paced, delayMs } = prepared
      if (delayMs) setTimeout(() => socket.write(writes[0]), delayMs)
      else socket.write(writes[0])
      if (!paced) return
      let written = 1
      nextWrite[/^x-call: (\d+)/m.exec(head)[1]] = () =>
        written < writes.length && socket.write(writes[written++])
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  let sent = 0
  let lastHead

  /** Gives a function that makes one call, and calls back with an error or the time to the first byte. */
  async function openConnection(port) {
    let call
    const onBytes = (length) => {
      const bytes = readSpace.subarray(0, length)
      if (call.firstByteMs === undefined) {
        call.firstByteMs = performance.now() - call.startedAt
        const { head, missing } = readHead(bytes)
        if (!head.startsWith('HTTP/1.1 200')) return call.done(new Error(`The gateway answered: ${bytes}`))
        call.missing = missing
        lastHead = head
      } else if (call.missing) call.missing -= length
      // No event ends as the last chunk does, which is written whole.
      const isOver = call.missing === undefined ? LAST_CHUNK.equals(bytes.subarray(-5)) : call.missing === 0
      if (isOver) call.done(undefined, call.firstByteMs)
      else nextWrite[call.n]?.()
    }
    const socket = connect({
      port,
      host: '127.0.0.1',
      noDelay: true,
      onread: { buffer: readSpace, callback: (length) => void onBytes(length) }
    })
    sockets.add(socket)
    await once(socket, 'connect')
    socket.on('close', () => call?.done(new Error('The gateway closed a connection')))
    return (done) => {
      const n = sent++ % CALLERS
      call = { n, done, startedAt: performance.now(), firstByteMs: undefined, missing: undefined }
      const { heads, body } = prepared
      socket.cork()
      socket.write(heads[n])
      if (body) socket.write(body)
      socket.uncork()
    }
  }

  return {
    upstream: `http://127.0.0.1:${server.address().port}`,

    use: (load) => void (prepared = prepare(load)),

    /** The head of the latest answer. */
    lastHead: () => lastHead,

    /** Gives a function that makes `count` calls, and resolves to the milliseconds to each one's first byte. */
    async open(port, connections) {
      const callers = await Promise.all(Array.from({ length: connections }, () => openConnection(port)))
      return (count) =>
        new Promise((resolve, reject) => {
          const firstBytes = []
          let started = 0
          for (const makeCall of callers) {
            const next = () => started++ < count && makeCall(onDone)
            const onDone = (error, firstByteMs) => {
              if (error) reject(error)
              else if (firstBytes.push(firstByteMs) === count) resolve(firstBytes)
              else next()
            }
            next()
          }
        })
    },

    close() {
      for (const socket of sockets) socket.destroy()
      server.close()
    }
  }
}
