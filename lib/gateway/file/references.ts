import { expandEnv, type Environment } from '../../config/env.js'
import type { Place } from '../../config/place.js'
import { fieldsOf } from './faults.js'

const ENV_VAULT = /^\{vault:\/\/env\/([\w-]+)(?:\/([^/?#]+))?\}$/
const SHELL_DEFAULT = /(?<!\$)\$\{\w+:?[-?=+]/

/** Whether text ends in a variable as `envsubst` or Kubernetes would fill it in, which nothing here does. */
export function endsInBareVariable(text: string): boolean {
  return /(^|\s)\$([A-Z][A-Z\d_]+|\([A-Z][A-Z\d_]+\))$/.test(text)
}

export function hasReference(text: string): boolean {
  return text.includes('${') || text.includes('{vault://')
}

/** Fills in `${NAME}`, or Kong's `{vault://env/name}` where that is the whole text. */
export function resolveReferences(text: string, place: Place, env: Environment): string {
  // Left as it is, such a reference would be a key that anyone who can read the file knows.
  if (SHELL_DEFAULT.test(text)) place.fault('a variable cannot have a default; write ${NAME} and set it')
  if (!text.includes('{vault://')) return expandEnv(text, place, env)

  const [, written, field] = ENV_VAULT.exec(text) ?? []
  if (written === undefined) {
    place.fault(
      'expected {vault://env/name} as the whole value: no other vault is supported. Inside text, write ${NAME}'
    )
    return text
  }
  const name = written.toUpperCase().replaceAll('-', '_')
  const stored = env[name]
  const value = stored === undefined || field === undefined ? stored : jsonField(stored, field)
  if (stored === undefined) place.fault(`the environment variable ${name} is not set`)
  else if (value === undefined) place.fault(`${name} is not a JSON object with the field "${field}"`)
  return value ?? text
}

function jsonField(json: string, field: string): string | undefined {
  try {
    const value = fieldsOf(JSON.parse(json))[field]
    return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined
  } catch {
    // The parser's message would quote the secret.
    return undefined
  }
}
