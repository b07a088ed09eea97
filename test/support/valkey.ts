import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'
import { dockerAnswers, findServer, serverBinary } from './valkey-binary.js'

const running = new Set()
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')))

/** A free port below the range that outgoing connections use, so that a restart finds it still free. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 22_000)
    const probe = createServer().listen(port, '127.0.0.1')
    try {
      await once(probe, 'listening')
    } catch {
      continue
    }
    await once(probe.close(), 'close')
    return port
  }
}

/** Polls until `check` gives something truthy without throwing, and returns that. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs
  for (;;) {
    let cause
    try {
      const result = await check()
      if (result) return result
    } catch (error) {
      cause = error
    }
    if (performance.now() > deadline) throw new Error(`Never came true: ${check}`, { cause })
    await sleep(20)
  }
}

/** The address of a server, and `connect`, which gives ioredis clients that end with the test. */
function endpoint(t, host, port) {
  return {
    port,
    url: `redis://${host}:${port}`,
    connect(options = {}) {
      const client = new Redis({
        host,
        port,
        retryStrategy: () => 20,
        maxRetriesPerRequest: null,
        ...options
      })
      t.teardown(() => client.disconnect())
      return client.on('error', () => {})
    }
  }
}

/**
 * A server process on loopback that ends with the test, and can be killed, started again and frozen.
 * `config` holds lines for its config file; with `stopped` it waits for `start()`.
 */
export async function spawnValkey(t, { config = [], sentinel = false, stopped = false } = {}) {
  const port = await freePort()
  const folder = mkdtempSync(join(tmpdir(), 'praxis-valkey-'))
  const file = join(folder, 'server.conf')
  const defaults = [`port ${port}`, 'bind 127.0.0.1', `dir "${folder}"`, ...(sentinel ? [] : ['save ""'])]
  writeFileSync(file, [...defaults, ...config, ''].join('\n'))
  let child

  async function start() {
    const started = spawn(serverBinary(), sentinel ? [file, '--sentinel'] : [file])
    running.add((child = started))
    let output = ''
    await new Promise((resolve, reject) => {
      const read = (chunk) => {
        output = output.slice(-2000) + chunk
        if (/Ready to accept connections|\+monitor/.test(output)) resolve()
      }
      started.stdout.on('data', read)
      started.stderr.on('data', read)
      started.on('error', reject).on('close', () => {
        running.delete(started)
        reject(new Error(`The server ended before it was ready:\n${output}`))
      })
    })
  }

  async function kill() {
    if (running.has(child) && child.kill('SIGKILL')) await once(child, 'close')
  }

  t.teardown(async () => {
    await kill()
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  })
  if (!stopped) await start()
  return {
    ...endpoint(t, '127.0.0.1', port),
    start,
    kill,
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT')
  }
}

/** An empty server that ends with the test: `{ url, port, connect }`. With options, as `spawnValkey`. */
export async function startValkey(t, options) {
  if (options || findServer() || !dockerAnswers()) return spawnValkey(t, options)
  const { GenericContainer } = await import('testcontainers')
  const container = await new GenericContainer('valkey/valkey:9').withExposedPorts(6379).start()
  t.teardown(() => container.stop())
  return endpoint(t, container.getHost(), container.getMappedPort(6379))
}
