import { parseArgs } from 'node:util'
import { duration } from '../../../schemas/common.js'
import { toMilliseconds } from '../../config/duration.js'
import { suggestion } from '../../config/suggest.js'
import { UsageError } from '../cli/command.js'

export const HELP = `Sums the usage records that settlements wrote to Valkey.

Usage: praxis-gateway usage FILE [options]
       praxis-gateway usage --url URL [--cluster] [--namespace NAME] [--stream NAME] [options]

  FILE              A gateway file. Every stream that its filters write is read.
  --url URL         The store. '\${NAME}' is read from the environment.
  --cluster         The URL is a node of a cluster.
  --namespace NAME  As in the filter's backend.
  --stream NAME     As in the filter's usage_records.

  --from TIME       Where the range starts. The default is the oldest record.
  --to TIME         Where it ends, not included. The default is the newest record.
                    A TIME is 2030-01-31 or 2030-01-31T08:00 (UTC unless it has an offset),
                    or how long ago: 90m, 24h, 7d.
  --by LIST         Any of rule, model, subject, attribute:NAME, filter, decision and day,
                    separated by commas. The default is rule.
  --filter ID       Only the records of this filter.
  --format FORMAT   table (the default), json or csv.
`

const FORMATS = ['table', 'json', 'csv'] as const
const DIMENSIONS = ['rule', 'model', 'subject', 'filter', 'decision', 'day']
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/

export interface StoreFlags {
  readonly url: string
  readonly cluster?: boolean
  readonly namespace?: string
  readonly stream?: string
}

export interface UsageQuery {
  /** A gateway file, or the store itself. */
  readonly source: string | StoreFlags
  readonly fromMs: number | undefined
  readonly toMs: number | undefined
  readonly by: readonly string[]
  readonly filter: string | undefined
  readonly format: (typeof FORMATS)[number]
}

const OPTIONS = {
  url: { type: 'string' },
  cluster: { type: 'boolean' },
  namespace: { type: 'string' },
  stream: { type: 'string' },
  from: { type: 'string' },
  to: { type: 'string' },
  by: { type: 'string', multiple: true },
  filter: { type: 'string' },
  format: { type: 'string', default: 'table' },
  help: { type: 'boolean', short: 'h' }
} as const

export function readArguments(args: string[], nowMs: number): UsageQuery | 'help' {
  const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true })
  const { help, from, to, by = ['rule'], filter, format, ...store } = values
  if (help) return 'help'

  const fromMs = from === undefined ? undefined : readTime('--from', from, nowMs)
  const toMs = to === undefined ? undefined : readTime('--to', to, nowMs)
  if ((fromMs ?? -Infinity) >= (toMs ?? Infinity)) throw new UsageError('--from must be before --to.')
  const knownFormat = FORMATS.find((known) => known === format)
  if (!knownFormat) throw new UsageError(`--format takes ${FORMATS.join(', ')}, not "${format}".`)
  const source = readSource(positionals, store)
  return { source, fromMs, toMs, by: readDimensions(by), filter, format: knownFormat }
}

function readSource(files: string[], flags: Partial<StoreFlags>): UsageQuery['source'] {
  if (files.length === 1 && Object.keys(flags).length === 0) return files[0]!
  if (files.length === 0 && flags.url !== undefined) return { ...flags, url: flags.url }
  throw new UsageError(
    'Give either one gateway file, or --url with any of --cluster, --namespace and --stream.'
  )
}

function readDimensions(lists: string[]): string[] {
  const names = lists.flatMap((list) => list.split(',')).map((name) => name.trim())
  const unknown = names.find((name) => !DIMENSIONS.includes(name) && !/^attribute:./.test(name))
  if (unknown === undefined) return [...new Set(names)]
  throw new UsageError(
    `--by takes ${DIMENSIONS.join(', ')} or attribute:NAME, not "${unknown}"${suggestion(unknown, DIMENSIONS) || '.'}`
  )
}

function readTime(flag: string, written: string, nowMs: number): number {
  if (new RegExp(duration.pattern).test(written)) return Math.max(0, nowMs - toMilliseconds(written))
  const [, day = '', time = '00:00', offset = 'Z'] = ISO_TIME.exec(written) ?? []
  const timeMs = Date.parse(`${day}T${time}${offset}`)
  // Date reads 30 February as a day in March.
  if (day && !Number.isNaN(timeMs) && new Date(day).toISOString().startsWith(day)) return timeMs
  throw new UsageError(`${flag} takes a time such as 2030-01-31, 2030-01-31T08:00Z or 24h, not "${written}".`)
}
