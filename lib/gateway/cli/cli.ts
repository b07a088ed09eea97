import { createRequire } from 'node:module'
import { suggestion } from '../../config/suggest.js'
import { runUsageCommand } from '../usage-command/usage-command.js'
import { checkCommand } from './check-command.js'
import { loadAndWarn, UsageError } from './command.js'
import { explainCommand } from './explain-command.js'
import { startCommand } from './start-command.js'

const COMMANDS = new Map([
  ['start', startCommand],
  ['check', checkCommand],
  ['explain', explainCommand]
])

const HELP = `Usage: praxis-gateway COMMAND FILE [options]

A gateway with request and token budgets, from a Kong or Praxis YAML file.

  start     Serve the file
  check     List the file's faults
  explain   Show what a request would meet
  usage     Total the usage records in Valkey

  -h, --help      Show this, or a command's options
  -v, --version   Show the version

Exit codes: 0 done, 1 the file or the work failed, 2 the command line is wrong.`

/** Resolves to the exit code. */
export async function runCli([name, ...args]: string[]): Promise<number> {
  const command = COMMANDS.get(name ?? '')
  try {
    if (name === 'usage') return await runUsageCommand(args, loadTokenLimits)
    if (command) return args.some(isHelp) ? print(command.help) : await command.run(args)
    if (name === undefined) {
      console.error(HELP)
      return 2
    }
    if (isHelp(name) || name === 'help') return print(HELP)
    if (name === '--version' || name === '-v') return print(version())
    throw new UsageError(`Unknown command "${name}"${suggestion(name, [...COMMANDS.keys(), 'usage'])}`)
  } catch (error) {
    console.error((error as Error).message)
    if (!(error instanceof UsageError)) return 1
    console.error(`See: praxis-gateway ${command ? `${name} ` : ''}--help`)
    return 2
  }
}

const loadTokenLimits: Parameters<typeof runUsageCommand>[1] = async (file) => {
  const { bindings } = (await loadAndWarn(file)).description
  return [...new Set(bindings.flatMap(({ policy }) => policy.tokenLimit ?? []))]
}

function isHelp(argument: string): boolean {
  return argument === '--help' || argument === '-h'
}

function print(text: string): number {
  console.log(text)
  return 0
}

function version(): string {
  return (createRequire(import.meta.url)('fastify-praxis-rate-limit/package.json') as { version: string })
    .version
}
