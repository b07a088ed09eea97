import { execFile } from 'node:child_process'
import { startGatewayProcess } from '../soak/gateway-process.js'
import { plainEnv, ROOT } from '../support/programs.js'
import { send, startUpstream, tokenFilter, until } from '../support/proxy.js'

export const MIB = 2 ** 20

/** Far more than any case needs on a busy machine, and far less than work that grows with the square. */
const DEADLINE_MS = 120_000

function checkPeak(t, peakBytes, capMb) {
  t.ok(
    peakBytes < capMb * MIB,
    `its resident memory peaked at ${Math.round(peakBytes / MIB)} of ${capMb} MiB`
  )
}

/** Runs Node with these arguments under the caps, and gives what it printed. */
export async function runCapped(t, args, { heapMb, residentMb }) {
  const flags = [`--max-old-space-size=${heapMb}`, '--import=./test/limits/print-peak.js']
  const options = { cwd: ROOT, env: plainEnv(), timeout: DEADLINE_MS, killSignal: 'SIGKILL' }
  const output = await new Promise((resolve) =>
    execFile(process.execPath, [...flags, ...args], options, (_, stdout, stderr) => resolve(stdout + stderr))
  )
  const [, printed = output, peak] = output.match(/^(.*)peak (\d+)\n$/s) ?? []
  checkPeak(t, Number(peak), residentMb)
  return printed.trim()
}

/** A gateway process with a 96 MiB heap and one token filter, in front of a mock model. */
export async function startCapped(t, rule = {}, filter = {}) {
  const upstream = await startUpstream(t)
  const config = tokenFilter({ capacity: 1e15, algorithm: 'sliding_window', window: '1h', ...rule }, filter)
  const file = {
    _format_version: '3.0',
    services: [{ url: upstream.url, read_timeout: DEADLINE_MS, routes: [{ paths: ['/'] }] }],
    plugins: [{ name: 'token_rate_limit', config: { ...config, log_level: 'warn' } }]
  }
  const gateway = await startGatewayProcess(t, file, { script: 'embedded-gateway.js', heapMb: 96 })
  const post = (body, options) =>
    send(gateway.url, { body, signal: AbortSignal.timeout(DEADLINE_MS), ...options })
  return {
    ...gateway,
    upstream,
    post,
    /** A call that is forwarded, with its usage record. */
    async charged(body, options) {
      const index = gateway.records.length
      const response = await post(body, options)
      return { ...response, record: await until(() => gateway.records[index]) }
    },
    staysUnder: async (t, residentMb) => checkPeak(t, (await gateway.probe()).peakBytes, residentMb)
  }
}

/** `shape(padding)` as JSON of exactly this many bytes. */
export function jsonOfSize(size, shape) {
  return JSON.stringify(shape('x'.repeat(size - JSON.stringify(shape('')).length)))
}
