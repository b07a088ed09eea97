// The CPU of a new process, until it has imported the plugin or is listening.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { RATE_LIMIT, tokenLimit } from '../support/filters.js'
import { gateway, startGateway } from '../support/proxy-rig.js'

const importing = (specifier) => async () => {
  const script = `
    await import('fastify')
    const before = process.cpuUsage()
    await import('${specifier}')
    const { user, system } = process.cpuUsage(before)
    console.log(user + system)`
  const args = ['--input-type=module', '--eval', script]
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: import.meta.dirname })
  return { value: Number(stdout) / 1000, tokens: 0 }
}

const listening = (spec) => async () => {
  // No call is made, so nothing connects to the upstream.
  const { ask, stop } = await startGateway(spec, 'http://127.0.0.1')
  const value = (await ask('cpuMicros')) / 1000
  stop()
  return { value, tokens: 0 }
}

export const cases = [
  {
    name: 'import, after Fastify',
    unit: 'ms',
    against: '@fastify/rate-limit',
    rounds: 3,
    setup: () => ({
      us: importing('fastify-praxis-rate-limit'),
      peer: importing('@fastify/rate-limit'),
      tokens: 0
    })
  },
  {
    name: 'from launch to listening, with both filters',
    unit: 'ms',
    against: 'bare @fastify/http-proxy',
    rounds: 3,
    setup: () => ({
      us: listening(gateway('limited', { filters: [RATE_LIMIT, tokenLimit()] })),
      peer: listening(gateway('bare')),
      tokens: 0
    })
  }
]
