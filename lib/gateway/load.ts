import { Registry } from 'prom-client'
import type { Environment } from '../config/env.js'
import type { Fault, Place } from '../config/place.js'
import type { Logger } from '../logger.js'
import { Engine } from '../engine/engine.js'
import type { Description } from './description.js'
import { fieldsOf, type FileFault, type Warn } from './file/faults.js'
import { Source } from './file/source.js'
import { readKong } from './kong/read-kong.js'
import { readPraxis } from './praxis/read-praxis.js'
import { Configuration } from './serve/configuration.js'

export interface LoadOptions {
  readonly env: Environment
  readonly hasHostClient: boolean
}

export interface ReadContext {
  readonly warn: Warn
  readonly hasHostClient: boolean
}

export interface LoadedFile {
  readonly description: Description
  readonly warnings: readonly FileFault[]
}

const ignore = (): void => {}
const SILENT: Logger = { trace: ignore, debug: ignore, info: ignore, warn: ignore, error: ignore }

/** Reads a file and makes every check on it, without touching a store or a running gateway. */
export async function loadFile(file: string, { env, hasHostClient }: LoadOptions): Promise<LoadedFile> {
  const source = await Source.read(file, env)
  const warnings: Fault[] = []
  const warn: Warn = ({ origin, path }, message) => warnings.push({ origin, path, message })
  const description = describe(source.value, source.place, { warn, hasHostClient })
  source.throwFaults()

  // Only opening the budgets shows whether two of them collide.
  const engine = new Engine({ log: SILENT, registry: new Registry() })
  engine.ledgers.isOffline = true
  await Configuration.build(description!, engine)
  await engine.close()
  source.throwFaults()
  return { description: description!, warnings: source.locate(warnings) }
}

function describe(value: unknown, place: Place, context: ReadContext): Description | undefined {
  const fields = fieldsOf(value)
  if ('_format_version' in fields || 'services' in fields) return readKong(fields, place, context)
  if ('listeners' in fields) return readPraxis(fields, place, context)
  const expected =
    'expected a Kong file, which has "_format_version", or a Praxis file, which has "listeners"'
  place.fault(value === null ? `is empty; ${expected}` : expected)
  return undefined
}
