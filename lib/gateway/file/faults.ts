import type { SchemaObject } from 'ajv'
import type { JSONSchema } from 'json-schema-to-ts'
import type { Checked } from '../../../schemas/types.js'
import { ConfigError, formatPath, Place, type Fault } from '../../config/place.js'
import { suggestion } from '../../config/suggest.js'
import { validate } from '../../config/validate.js'

/** Line and column count from 1. */
export interface FileFault extends Fault {
  readonly line: number
  readonly column: number
}

/** Reports something that loads, but does not work quite as written. */
export type Warn = (place: Place, message: string) => void

export function formatFault({ origin, line, column, path, message }: FileFault): string {
  return [`${origin}:${line}:${column}`, formatPath(path), message].filter(Boolean).join(': ')
}

/** Thrown when a gateway file cannot be served, with every fault that was found. */
export class GatewayFileError extends ConfigError {
  constructor(override readonly faults: readonly FileFault[]) {
    super([])
    this.message = faults.map(formatFault).join('\n')
  }
}

/** Keeps the faults of one part of a file, and passes each on, those found when its budgets are opened too. */
class PartFaults extends Array<Fault> {
  static override readonly [Symbol.species] = Array

  constructor(private readonly whole: Fault[]) {
    super()
  }

  override push(fault: Fault): number {
    this.whole.push(fault)
    return super.push(fault)
  }
}

/**
 * Reads one part of a file. Undefined when it has a fault.
 * A place searches its faults to see if it is sound, so a list for each part keeps a long file linear.
 */
export function readApart<T>(place: Place, read: (place: Place) => T): T | undefined {
  const own = new Place(place.origin, new PartFaults(place.faults), place.path)
  const result = read(own)
  return own.faults.length === 0 ? result : undefined
}

/** The value with its defaults filled in, unless it has a fault. */
export function check<Schema extends JSONSchema, Fields = Checked<Schema>>(
  schema: Schema,
  value: unknown,
  place: Place
): NoInfer<Fields> | undefined {
  return readApart(place, (own) => {
    validate(schema as SchemaObject, value, own)
    return value as Fields
  })
}

/** The fields of a map, for reading on where its schema check has failed. */
export function fieldsOf(value: unknown): Record<string, unknown> {
  const isMap = typeof value === 'object' && value !== null && !Array.isArray(value)
  return isMap ? (value as Record<string, unknown>) : {}
}

export function itemsOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : []
}

/** With more names than this, looking for the nearest would make each fault cost as much as the file. */
const MOST_NAMES_TO_COMPARE = 200

export function faultUnknownName(
  place: Place,
  name: string,
  what: string,
  known: ReadonlyMap<string, unknown>
): void {
  const hint = known.size > MOST_NAMES_TO_COMPARE ? '' : suggestion(name, [...known.keys()])
  place.fault(`got ${JSON.stringify(name)}; expected the name of a ${what} in this file${hint}`)
}
