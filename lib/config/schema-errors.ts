import type { ErrorObject, SchemaObject } from 'ajv'
import { suggestion } from './suggest.js'

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'text',
  number: 'a number',
  integer: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map'
}

/**
 * The branches of each `anyOf` in our schemas differ by type. This keeps only the errors of the branch that
 * the value's type chose or, if it chose none, one error that lists the types.
 */
export function relevantErrors(errors: readonly ErrorObject[]): ErrorObject[] {
  const kept: ErrorObject[] = []
  // Ajv lists the errors of the branches just before the error of their `anyOf`.
  for (const error of errors) {
    if (error.keyword === 'propertyNames') continue
    if (error.keyword !== 'anyOf') {
      kept.push(error)
      continue
    }
    const isInside = (inner: ErrorObject): boolean =>
      inner.schemaPath.startsWith(`${error.schemaPath}/`) &&
      `${inner.instancePath}/`.startsWith(`${error.instancePath}/`)
    const inside = kept.splice(kept.findLastIndex((inner) => !isInside(inner)) + 1)
    const branches = error.schema as SchemaObject[]
    const chosen = branches.findIndex(
      (_, index) => !inside.some((inner) => inner.schemaPath === `${error.schemaPath}/${index}/type`)
    )
    if (chosen >= 0) {
      kept.push(...inside.filter((inner) => inner.schemaPath.startsWith(`${error.schemaPath}/${chosen}/`)))
    } else {
      kept.push({ ...error, keyword: 'type', params: { type: branches.map(({ type }) => type as string) } })
    }
  }
  return kept
}

export function describeValue(value: unknown): string {
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : `a list of ${value.length}`
  if (typeof value === 'function') return 'a function'
  if (typeof value === 'object' && value !== null) return 'a map'
  if (typeof value !== 'string') return String(value)
  // A URL in the wrong field may still hold a password.
  if (/\/\/.*@/.test(value)) return 'a URL with credentials'
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value)
}

/** Says what is wrong. With `field`, the fault belongs to that field of the value. */
export function describeError(error: ErrorObject, shownValue: string): { field?: string; message: string } {
  const schema = (error.parentSchema ?? {}) as SchemaObject
  const properties = (schema.properties ?? {}) as Record<string, SchemaObject>
  if (error.keyword === 'additionalProperties') {
    const field = error.params.additionalProperty as string
    const known = Object.keys(properties)
    return {
      field,
      message: `unknown field${suggestion(field, known) || `. Known here: ${known.join(', ')}`}`
    }
  }
  if (error.keyword === 'required') {
    const field = error.params.missingProperty as string
    return { field, message: `is required; expected ${describeSchema(properties[field] ?? {})}` }
  }
  const hint =
    error.keyword === 'enum' && typeof error.data === 'string'
      ? suggestion(error.data, (schema.enum as unknown[]).map(String))
      : ''
  return { message: `got ${shownValue}; expected ${describeSchema(schema)}${hint}` }
}

function describeSchema(schema: SchemaObject): string {
  if (schema.expected) return schema.expected as string
  if (schema.instanceOf) return schema.instanceOf === 'function' ? 'a function' : 'an object'
  if (schema.anyOf) return (schema.anyOf as SchemaObject[]).map(describeSchema).join(', or ')
  if (schema.enum) {
    const values = schema.enum as string[]
    return `${values.length > 1 ? 'one of ' : ''}${values.join(', ')}`
  }
  const bounds = [
    schema.exclusiveMinimum !== undefined && `above ${schema.exclusiveMinimum}`,
    schema.minimum !== undefined && `at least ${schema.minimum}`,
    schema.maximum !== undefined && `at most ${schema.maximum}`,
    (schema.minItems ?? schema.minLength) === 1 && 'not empty',
    schema.maxItems !== undefined && `at most ${schema.maxItems} items`,
    schema.maxLength !== undefined && `at most ${schema.maxLength} characters`
  ].filter(Boolean)
  const type = TYPE_NAMES[schema.type as string] ?? 'a value'
  return bounds.length > 0 ? `${type} (${bounds.join(', ')})` : type
}
