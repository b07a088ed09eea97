import { createRequire } from 'node:module'
import type * as Cel from '@marcbachmann/cel-js'
import type { Place } from './place.js'

export interface ExpressionInput {
  readonly method: string
  readonly path: string
  readonly model: string
  readonly subject: string
  /** Maps, because an object with a `constructor` entry is not taken for one. */
  readonly headers: ReadonlyMap<string, unknown>
  readonly attributes: ReadonlyMap<string, unknown>
}

export interface Expression {
  /** May throw, as when it reads a header that is absent. */
  readonly evaluate: (input: ExpressionInput) => unknown
  /** What it may read that costs work to find out. */
  readonly readsModel: boolean
  readonly readsIdentity: boolean
}

let environment: Cel.Environment | undefined

function createEnvironment(): Cel.Environment {
  // Loaded here, so that a configuration without CEL does not pay for it.
  const { Environment } = createRequire(import.meta.url)('@marcbachmann/cel-js') as typeof Cel
  return new Environment({ enableOptionalTypes: true })
    .registerVariable('method', 'string')
    .registerVariable('path', 'string')
    .registerVariable('model', 'string')
    .registerVariable('subject', 'string')
    .registerVariable('headers', 'map<string, string>')
    .registerVariable('attributes', 'map<string, dyn>')
}

export function compileExpression(source: string, place: Place): Expression | undefined {
  environment ??= createEnvironment()
  const { valid, type, error } = environment.check(source)
  if (!valid) {
    const variables = 'method, path, model, subject, headers and attributes'
    place.fault(`is not valid CEL over ${variables}: ${error?.message.replaceAll('\n', '\n      ')}`)
    return undefined
  }
  if (type !== 'bool' && type !== 'dyn') {
    place.fault(`gives ${type}; expected an expression that gives a bool`)
    return undefined
  }
  return {
    evaluate: environment.parse(source),
    readsModel: /\bmodel\b/.test(source),
    readsIdentity: /\b(subject|attributes)\b/.test(source)
  }
}
