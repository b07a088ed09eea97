import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { until } from '../support/proxy.js'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const BIN = 'dist/lib/gateway/bin.js'

/** Runs a built script from the project's root. It ends with the test. */
export function launch(t, args, env = {}) {
  const child = spawn(process.execPath, args, { cwd: ROOT, env: { PATH: process.env.PATH, ...env } })
  t.teardown(() => child.kill('SIGKILL'))
  const run = { child, stdout: '', stderr: '' }
  child.stdout.on('data', (chunk) => (run.stdout += chunk))
  child.stderr.on('data', (chunk) => (run.stderr += chunk))
  return Object.assign(run, {
    ended: once(child, 'close').then(([code]) => ({ code, stdout: run.stdout, stderr: run.stderr })),
    /** The first group of `pattern`, or all that it matches, once that has been printed. */
    printed: async (pattern) => (await until(() => pattern.exec(run.stdout))).at(-1)
  })
}
