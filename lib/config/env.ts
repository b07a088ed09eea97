import type { Place } from './place.js'

/** `$${NAME}` is the escape for a literal `${NAME}`. */
const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)\}/g

const MAX_DEPTH = 32

export type Environment = Readonly<Record<string, string | undefined>>

export function expandEnv(text: string, place: Place, env: Environment): string {
  return text.replace(REFERENCE, (reference, escape: string, name: string) => {
    if (escape) return reference.slice(1)
    const value = env[name]
    if (value === undefined) place.fault(`the environment variable ${name} is not set`)
    return value ?? reference
  })
}

/** Copies plain data, so that validation never changes the user's objects, and maps each string. */
export function copyConfig(
  value: unknown,
  place: Place,
  mapText: (text: string, place: Place) => string
): unknown {
  if (typeof value === 'string') return mapText(value, place)
  if (typeof value !== 'object' || value === null) return value
  if (place.path.length > MAX_DEPTH) {
    place.fault(`is nested more than ${MAX_DEPTH} levels deep`)
    return undefined
  }
  if (Array.isArray(value)) return value.map((item, index) => copyConfig(item, place.at(index), mapText))
  return Object.fromEntries(
    Object.entries(value).map(([field, item]) => [field, copyConfig(item, place.at(field), mapText)])
  )
}
