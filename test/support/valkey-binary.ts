import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const tools = fileURLToPath(new URL('../../.tools', import.meta.url))
const installed = join(tools, 'valkey', 'bin', 'valkey-server')

const runs = (command, ...args) =>
  spawnSync(command, args, { stdio: 'ignore', timeout: 300_000 }).status === 0

/** Each process installs into a folder of its own, and the first to finish gets the link. */
function install() {
  if (!runs('micromamba', '--version')) return false
  mkdirSync(tools, { recursive: true })
  const folder = mkdtempSync(join(tools, 'valkey-'))
  const prefix = join(folder, 'env')
  const cache = ['--root-prefix', join(folder, 'cache')]
  try {
    if (runs('micromamba', 'create', '-y', ...cache, '-p', prefix, '-c', 'conda-forge', 'valkey-server')) {
      symlinkSync(prefix, join(tools, 'valkey'))
      return true
    }
  } catch (error) {
    if (error.code !== 'EEXIST') throw error
  }
  rmSync(folder, { recursive: true })
  return existsSync(installed)
}

let found

/** The server on this machine, if there is one. `VALKEY_SERVER` names the binary to use. */
export function findServer() {
  found ??=
    process.env.VALKEY_SERVER ||
    ['valkey-server', 'redis-server', installed].find((command) => runs(command, '--version'))
  return found
}

export const dockerAnswers = () => runs('docker', 'info')

/** The server to run, installed if need be. */
export function serverBinary() {
  if (findServer() || (install() && findServer())) return found
  throw new Error(
    'The tests need a server: put valkey-server, redis-server (7.0 or later) or micromamba on PATH'
  )
}
