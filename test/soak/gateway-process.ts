import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { plainEnv, ROOT } from '../support/programs.js'
import { send, until } from '../support/proxy.js'

const ADMIN_TOKEN = 'token-of-the-test-run'
const ERROR_LEVEL = 50

/**
 * The built gateway in a process of its own, which ends with the test. It is the command, or a
 * `script` in this folder, whose usage records arrive in `records`.
 */
export async function startGatewayProcess(t, contents, { script, heapMb = 128 } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'praxis-process-'))
  const file = join(folder, 'gateway.yml')
  writeFileSync(file, JSON.stringify(contents))
  const program = script
    ? [`test/soak/${script}`, file]
    : ['dist/lib/gateway/bin.js', 'start', file, '--port=0', '--admin-port=0']
  const child = spawn(
    process.execPath,
    ['--expose-gc', `--max-old-space-size=${heapMb}`, '--import=./test/soak/probe.js', ...program],
    {
      cwd: ROOT,
      env: plainEnv({ PRAXIS_ADMIN_TOKEN: ADMIN_TOKEN }),
      stdio: ['ignore', 'pipe', 'pipe', 'ipc']
    }
  )
  const closed = once(child, 'close')
  const kill = () => (child.kill('SIGKILL'), closed)
  t.teardown(() => kill().then(() => rmSync(folder, { recursive: true })))

  const records = []
  const messages = []
  const errors = []
  createInterface(child.stderr).on('line', (line) => errors.push(line))
  createInterface(child.stdout).on('line', (line) => {
    const { record, level, msg, err } = JSON.parse(line)
    if (record) records.push(record)
    else messages.push(msg)
    if (level >= ERROR_LEVEL) errors.push(err ? `${msg}: ${err.stack}` : msg)
  })

  const whileRunning = (check) =>
    until(() => {
      if (child.exitCode !== null || child.signalCode)
        throw new Error(`The gateway ended:\n${errors.join('\n')}`)
      return check()
    }, 120_000)
  const logged = (pattern, from = 0) =>
    whileRunning(() => messages.slice(from).find((message) => pattern.test(message)))
  const urlIn = async (pattern) => (await logged(pattern)).split(' ').at(-1)
  const url = await urlIn(/^Server listening/)
  const adminUrl = await urlIn(/^Metrics and health listening/)

  return {
    url,
    records,
    /** What it has logged as an error, or written to stderr. */
    errors,
    kill,
    /** `{ heapBytes, bufferBytes, peakBytes, peerPorts }` */
    probe() {
      let answer
      child.once('message', (message) => (answer = message)).send('probe', () => {})
      return whileRunning(() => answer)
    },
    admin: (action, body) =>
      send(adminUrl, { path: `/api/${action}`, headers: { authorization: `Bearer ${ADMIN_TOKEN}` }, body }),
    /** Gives a function that sums a metric's series, or those with one label such as `type="input"`. */
    async metrics() {
      const lines = (await send(adminUrl, { method: 'GET', path: '/metrics' })).text.split('\n')
      return (name, label = '') =>
        lines
          .filter((line) => line.startsWith(`praxis_trl_${name}{`) && line.includes(label))
          .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0)
    },
    /** Whether it took the new file. */
    async reload(next) {
      const from = messages.length
      writeFileSync(file, JSON.stringify(next))
      child.kill('SIGHUP')
      return (await logged(/^configuration reloaded|^reload refused/, from)) === 'configuration reloaded'
    },
    /** Drains it, and gives its exit code. */
    async stop() {
      child.kill('SIGTERM')
      await until(() => child.exitCode !== null || child.signalCode, 60_000)
      return (await closed)[0]
    }
  }
}
