import { Ajv, type ErrorObject, type SchemaObject } from 'ajv'
import { formatPath, type Path, type Place } from './place.js'
import { describeError, describeValue, relevantErrors } from './schema-errors.js'

// Start-up time matters more than validation speed, and a test checks the schemas against the meta-schema.
const ajv = new Ajv({
  allErrors: true,
  verbose: true,
  useDefaults: true,
  meta: false,
  validateSchema: false,
  strictRequired: false,
  code: { optimize: false },
  keywords: [
    'expected',
    {
      keyword: 'instanceOf',
      validate: (kind: string, value: unknown) => typeof value === kind && value !== null
    }
  ]
})

const SECRET_FIELD = /url|password|endpoints|nodes|backend$|sentinel$|cluster$|redis$/i
const NUMBER = /^\s*[+-]?(\d+(_\d+)*\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i

type Container = Record<string | number, unknown>

/**
 * Checks `value` against a schema, fills in its defaults and reports its faults to `place`.
 * Values at `hiddenPaths` came from the environment, so no message shows them.
 */
export function validate(
  schema: SchemaObject,
  value: unknown,
  place: Place,
  hiddenPaths?: Set<string>
): void {
  const check = ajv.compile(schema)
  const errors = (): ErrorObject[] => (check(value) ? [] : relevantErrors(check.errors ?? []))

  let remaining = errors()
  while (remaining.filter((error) => mend(value, error)).length > 0) remaining = errors()

  const reported = new Set(place.faults.map((fault) => fault.origin + formatPath(fault.path)))
  for (const error of remaining) {
    const errorPlace = place.at(...locate(value, error).path)
    const where = formatPath(errorPlace.path)
    if (reported.has(place.origin + where) && typeof error.data === 'string') continue
    const isHidden = hiddenPaths?.has(where) === true || SECRET_FIELD.test(where)
    const { field, message } = describeError(error, isHidden ? 'a hidden value' : describeValue(error.data))
    if (field !== undefined) errorPlace.at(field).fault(message)
    else {
      errorPlace.fault(message)
      reported.add(place.origin + where)
    }
  }
}

function locate(root: unknown, error: ErrorObject): { path: Path; parent: Container | undefined } {
  const path: (string | number)[] = []
  let parent: Container | undefined
  let value = root
  for (const escaped of error.instancePath.split('/').slice(1)) {
    const step = escaped.replaceAll('~1', '/').replaceAll('~0', '~')
    parent = value as Container
    path.push(Array.isArray(value) ? Number(step) : step)
    value = parent[step]
  }
  return { path, parent }
}

/**
 * Gives a value the type that its writer plainly meant: a quoted number, an unquoted header value, an empty
 * field. Ajv's own coercion would also read `true` as 1 and an empty field as 0.
 */
function mend(root: unknown, error: ErrorObject): boolean {
  if (error.keyword !== 'type') return false
  const { path, parent } = locate(root, error)
  const field = path.at(-1)
  if (parent === undefined || field === undefined) return false
  const value = parent[field]
  const wanted = [error.params.type as string | string[]].flat()

  // An empty condition is not taken as none: that would widen its rule.
  const isOptionalField = error.schemaPath.includes(`/properties/${field}/`) && path.at(-2) !== 'match'
  if (value === null && isOptionalField) return delete parent[field]
  if (typeof value === 'string') {
    if ((wanted.includes('number') || wanted.includes('integer')) && NUMBER.test(value)) {
      parent[field] = Number(value.replaceAll('_', ''))
    } else if (wanted.includes('boolean') && /^(true|false)$/i.test(value)) {
      parent[field] = value.toLowerCase() === 'true'
    }
  } else if (wanted.includes('string') && (typeof value === 'boolean' || Number.isFinite(value))) {
    parent[field] = String(value)
  }
  return !Object.is(parent[field], value)
}
