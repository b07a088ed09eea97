import type { TokenLimitConfig } from '../../config/token-limit.js'
import { UsageError } from '../cli/command.js'
import { HELP, readArguments, type UsageQuery } from './arguments.js'
import { FORMATTERS, isoTime } from './formats.js'
import { openSource, sourceOfFlags, sourcesOfFilters, type Source } from './sources.js'
import { Totals } from './totals.js'

type LoadFilters = (file: string) => Promise<TokenLimitConfig[]>

/** `praxis-gateway usage`. Resolves to the exit code: 2 when the command line is wrong, 1 for any other fault. */
export async function runUsageCommand(args: string[], loadFilters: LoadFilters): Promise<number> {
  try {
    const query = readArguments(args, Date.now())
    const { output, warnings } =
      query === 'help' ? { output: HELP, warnings: [] } : await run(query, loadFilters)
    await print(output)
    for (const warning of warnings) console.error(`Warning: ${warning}`)
    return 0
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException
    console.error(message)
    return error instanceof UsageError || code?.startsWith('ERR_PARSE_ARGS') ? 2 : 1
  }
}

/** Waits until a pipe has taken it all, so that the caller may exit. A reader such as `head` may leave early. */
function print(output: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const onError = (error: NodeJS.ErrnoException): void =>
      error.code === 'EPIPE' ? resolve() : reject(error)
    process.stdout.once('error', onError).write(output, (error) => {
      if (error) return
      process.stdout.off('error', onError)
      resolve()
    })
  })
}

async function run(
  query: UsageQuery,
  loadFilters: LoadFilters
): Promise<{ output: string; warnings: string[] }> {
  const { source } = query
  const sources =
    typeof source === 'string' ? sourcesOfFilters(await loadFilters(source), source) : [sourceOfFlags(source)]
  const totals = new Totals(query.by)
  const cuts: number[] = []
  for (const source of sources) {
    const cutMs = await sumSource(source, query, totals)
    if (cutMs !== undefined && cutMs >= (query.fromMs ?? 0)) cuts.push(cutMs)
  }
  const trimmedUpToMs = cuts.length > 0 ? Math.max(...cuts) : undefined
  return {
    output: FORMATTERS[query.format]({
      query,
      groups: totals.sorted(),
      total: totals.total(),
      trimmedUpToMs
    }),
    warnings: warningsFor(query, totals, trimmedUpToMs)
  }
}

/** Resolves to the time up to which the stream has been trimmed. */
async function sumSource(source: Source, query: UsageQuery, totals: Totals): Promise<number | undefined> {
  const stream = openSource(source)
  try {
    for await (const record of stream.entries(query.fromMs ?? 0, query.toMs ?? Infinity)) {
      if (query.filter === undefined || record.filter === query.filter) totals.add(record)
    }
    // Asked last, because trimming goes on while we read.
    return await stream.trimmedUpToMs()
  } finally {
    await stream.close()
  }
}

function warningsFor({ by }: UsageQuery, totals: Totals, trimmedUpToMs: number | undefined): string[] {
  const { filters, unreadable, withoutIdentity } = totals
  const needsIdentity = by.some((dimension) => /^(subject|attribute:)/.test(dimension))
  return [
    trimmedUpToMs !== undefined &&
      `trimming has cut into this range: records up to ${isoTime(trimmedUpToMs)} may be gone, so the sums may be too low. Start later, or raise usage_records.max_length.`,
    filters.size === 0 && 'no records were found. Check the range, the namespace and the stream.',
    filters.size > 1 &&
      !by.includes('filter') &&
      `the records come from ${filters.size} filters, and a call that passed several counts in each. Use --by filter or --filter.`,
    needsIdentity &&
      withoutIdentity > 0 &&
      `${withoutIdentity} of the records have no subject or attributes. Set usage_records.identity to store them.`,
    unreadable > 0 && `${unreadable} of the entries are not usage records, and were left out.`
  ].filter((warning) => warning !== false)
}
