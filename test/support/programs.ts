import { exec, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { until } from './proxy.js'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** As a user's shell would have it: without the test runner's loaders, and with no proxy for loopback. */
export const plainEnv = (extra = {}) => ({ ...process.env, NODE_OPTIONS: '', no_proxy: '*', ...extra })

/** The fenced blocks of a page in one language. */
export function blocks(page, language) {
  const text = readFileSync(ROOT + page, 'utf8')
  return Array.from(text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms')), (match) => match[1])
}

/** Starts a program that ends with the test. `printed` waits for a pattern in its output. */
export function startProgram(t, command, args, { env, cwd = ROOT } = {}) {
  const child = spawn(command, args, { cwd, env: plainEnv(env) })
  const exited = once(child, 'exit')
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
  t.teardown(() => child.kill('SIGKILL') && exited)
  return {
    output: () => output,
    printed: (pattern) =>
      until(() => {
        if (!pattern.test(output) && child.exitCode !== null) throw new Error(`It ended early:\n${output}`)
        return output.match(pattern)
      })
  }
}

export async function shell(command, { env, cwd = ROOT } = {}) {
  try {
    return (await promisify(exec)(command, { cwd, env: plainEnv(env) })).stdout
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error })
  }
}
