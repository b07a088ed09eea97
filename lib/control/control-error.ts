import type { SchemaObject } from 'ajv'
import { copyConfig } from '../config/env.js'
import { formatPath, Place } from '../config/place.js'
import { validate } from '../config/validate.js'

const STATUS = {
  PRAXIS_INVALID_QUERY: 400,
  PRAXIS_INCOMPLETE_KEY: 400,
  PRAXIS_AMBIGUOUS: 400,
  PRAXIS_NOT_FOUND: 404
} as const

/** A look-up or change that was refused. Nothing has changed. */
export class ControlError extends Error {
  override readonly name = 'ControlError'
  readonly statusCode: number

  constructor(
    readonly code: keyof typeof STATUS,
    message: string
  ) {
    super(message)
    this.statusCode = STATUS[code]
  }
}

/** Runs `read`, and throws the faults that it reported. */
export function refusingFaults<Result>(read: (place: Place) => Result): Result {
  const place = new Place('query')
  const result = read(place)
  if (place.isSound) return result
  const lines = place.faults.map(({ path, message }) => `${formatPath(path) || place.origin}: ${message}`)
  throw new ControlError('PRAXIS_INVALID_QUERY', lines.join('\n'))
}

/** Returns a copy, because validation mends values in place. */
export function checked<Query>(schema: SchemaObject, query: Query): Query {
  const copy = refusingFaults((place) => copyConfig(query, place, (text) => text)) as Query
  refusingFaults((place) => validate(schema, copy, place))
  return copy
}
