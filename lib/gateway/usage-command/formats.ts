import { stringify } from 'csv-stringify/sync'
import type { UsageQuery } from './arguments.js'
import { COLUMNS, type Group, type Sums } from './totals.js'

export interface Report {
  readonly query: UsageQuery
  readonly groups: readonly Group[]
  readonly total: Sums
  /** Set when records of the range may have been trimmed away, up to this time. */
  readonly trimmedUpToMs: number | undefined
}

const LONGEST_PADDING = 60

export const isoTime = (ms: number | undefined): string | null =>
  ms === undefined ? null : new Date(ms).toISOString()

function dollars(billionths: bigint): string {
  const digits = String(billionths).padStart(10, '0')
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`
}

function cellsOf(sums: Sums): string[] {
  return COLUMNS.map((column) => (column === 'usd' ? dollars(sums.usd) : String(sums[column])))
}

/** A terminal would obey control characters, and a line break could forge a row. */
function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => `\\u{${found.codePointAt(0)!.toString(16)}}`)
}

function table({ query: { by }, groups, total }: Report): string {
  const header = [...by, ...COLUMNS]
  const rows = [
    header,
    ...groups.map(({ values, sums }) => [
      ...values.map((value) => printable(value ?? '-')),
      ...cellsOf(sums)
    ]),
    [...by.map((_, index) => (index === 0 ? 'TOTAL' : '')), ...cellsOf(total)]
  ]
  const widths = header.map((_, index) =>
    rows.reduce((widest, row) => Math.max(widest, Math.min(row[index]!.length, LONGEST_PADDING)), 0)
  )
  const pad = (cell: string, index: number): string =>
    index < by.length ? cell.padEnd(widths[index]!) : cell.padStart(widths[index]!)
  return rows.map((row) => `${row.map(pad).join('  ')}\n`).join('')
}

function json({ query, groups, total, trimmedUpToMs }: Report): string {
  // Dollars are text, because a double would round them.
  const figures = (sums: Sums): object => ({
    ...Object.fromEntries(COLUMNS.map((column) => [column, Number(sums[column])])),
    usd: dollars(sums.usd)
  })
  const report = {
    from: isoTime(query.fromMs),
    to: isoTime(query.toMs),
    trimmed_up_to: isoTime(trimmedUpToMs),
    groups: groups.map(({ values, sums }) => ({
      ...Object.fromEntries(query.by.map((dimension, index) => [dimension, values[index]])),
      ...figures(sums)
    })),
    total: figures(total)
  }
  return `${JSON.stringify(report, null, 2)}\n`
}

function csv({ query, groups }: Report): string {
  const rows = groups.map(({ values, sums }) => [...values, ...cellsOf(sums)])
  // Some spreadsheets also split cells at these, and would run a formula that follows.
  return stringify([[...query.by, ...COLUMNS], ...rows], { escape_formulas: true, quoted_match: /[;\s]/ })
}

export const FORMATTERS = { table, json, csv }
