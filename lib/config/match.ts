import type { match } from '../../schemas/rule.js'
import type { Checked } from '../../schemas/types.js'
import { barePath, normalizePath } from '../api/endpoint.js'
import { compileExpression, type Expression } from './cel.js'
import type { Place } from './place.js'
import { readHeaders, type HeaderList } from './upstream-headers.js'

/** Globs are in lower case, methods in upper case. */
export interface MatchConfig {
  readonly headers: HeaderList
  readonly attributes: readonly (readonly [name: string, values: readonly string[]])[]
  readonly models: readonly string[] | undefined
  readonly methods: readonly string[] | undefined
  readonly paths: readonly string[] | undefined
  readonly expression: Expression | undefined
}

export function readMatch(written: Checked<typeof match>, place: Place): MatchConfig {
  return {
    headers: readHeaders(written.headers, place.at('headers')),
    attributes: Object.entries(written.attributes ?? {}).map(([name, values]) => [name, [values].flat()]),
    models: written.models?.map((model) => model.toLowerCase()),
    methods: written.methods?.map((method) => method.toUpperCase()),
    paths: written.paths?.map((path) => comparablePath(path.startsWith('/') ? normalizePath(path) : path)),
    expression: written.cel === undefined ? undefined : compileExpression(written.cel, place.at('cel'))
  }
}

export function isCatchAll({
  headers,
  attributes,
  models,
  methods,
  paths,
  expression
}: MatchConfig): boolean {
  return headers.length + attributes.length === 0 && !(models ?? methods ?? paths ?? expression)
}

/** Many upstreams ignore letter case, so a rule must too. */
export function comparablePath(normalizedPath: string): string {
  return barePath(normalizedPath).toLowerCase()
}
