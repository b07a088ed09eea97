import { parseArgs, type ParseArgsConfig } from 'node:util'
import { formatFault } from '../file/faults.js'
import { loadFile, type LoadedFile } from '../load.js'

/** The command line is wrong, as opposed to the file. */
export class UsageError extends Error {}

export interface Command {
  readonly help: string
  /** Resolves to the exit code. */
  run(args: string[]): Promise<number>
}

type Options = NonNullable<ParseArgsConfig['options']>
type Values<O extends Options> = ReturnType<
  typeof parseArgs<{ options: O; allowPositionals: true }>
>['values']

/** Reads a command's options and its one file. */
export function readArguments<const O extends Options>(
  args: string[],
  options: O
): { file: string; values: Values<O> } {
  let parsed
  try {
    parsed = parseArgs({ args, options, allowPositionals: true })
  } catch (error) {
    throw new UsageError((error as Error).message.split('. ')[0])
  }
  const [file, ...others] = parsed.positionals
  if (file === undefined || others.length > 0) throw new UsageError('Expected the name of one file')
  return { file, values: parsed.values }
}

/** Loads a file for a command that does not serve it. */
export async function loadAndWarn(file: string): Promise<LoadedFile> {
  const loaded = await loadFile(file, { env: process.env, hasHostClient: false })
  for (const warning of loaded.warnings)
    console.error(formatFault({ ...warning, message: `warning: ${warning.message}` }))
  return loaded
}
