import { RE2JS } from 're2js'
import type { Place } from '../../config/place.js'
import type { Condition, Matcher, Route, Service } from '../description.js'
import type { Warn } from '../file/faults.js'
import { writtenPath } from '../serve/request-path.js'
import { headerLines, splitHost } from '../serve/route-table.js'
import type { Entities, Entity } from './entities.js'

type Fields = NonNullable<Entity<'routes'>['fields']>
type PathMatcher = Pick<Matcher, 'prefix' | 'pattern'>

/** Before format 3.0 a regex has no marker. */
const PLAIN_PATH = /^[\w.~/%-]*$/

/** Such a prefix matches nothing that was meant, so the route's plugins would guard nothing. */
const LIKE_A_PATTERN = /[*?[{\\|]|\$$/

/** The text that every match starts with. Its last character goes if a quantifier follows. */
const LITERAL_START = /^\^?([\w/-]*)(?![?*{])/

export interface Routing {
  readonly routes: Map<Entity, Route>
  readonly matchers: Matcher[]
}

/** The routes in service, and their matchers in the order of Kong's router. */
export function readRoutes(
  entities: Entities,
  services: ReadonlyMap<Entity, Service>,
  marksRegexes: boolean,
  warn: Warn
): Routing {
  const routes = new Map<Entity, Route>()
  const ranked: { matcher: Matcher; rank: number[] }[] = []
  for (const entity of entities.all('routes')) {
    const { fields, parents, place } = entity
    if (!fields) continue
    const { paths = [], methods = [], hosts = [], headers = {} } = fields
    const fieldCount = [paths, methods, hosts, Object.keys(headers)].filter(({ length }) => length > 0).length
    if (fieldCount === 0) place.fault('needs at least one of paths, methods, hosts and headers')
    const conditions = readConditions(fields, place)
    const pathMatchers = paths.map((path, index) =>
      readPath(path, marksRegexes, place.at('paths', index), warn)
    )

    const service = parents.services && services.get(parents.services)
    if (parents.services && !service) continue
    const route: Route = {
      name: fields.name ?? fields.id ?? JSON.stringify({ paths, methods, hosts, headers }),
      service,
      stripsPath: fields.strip_path,
      preservesHost: fields.preserve_host,
      announcesClient: true
    }
    routes.set(entity, route)

    const hasPlainHosts = hosts.length > 0 && hosts.every((host) => !host.includes('*'))
    for (const { prefix, pattern } of paths.length > 0
      ? pathMatchers
      : [{ prefix: '', pattern: undefined }]) {
      const pathRank = pattern ? [1, fields.regex_priority] : [0, prefix.length]
      ranked.push({
        matcher: { route, prefix, pattern, conditions },
        rank: [fieldCount, Number(hasPlainHosts), Object.keys(headers).length, ...pathRank]
      })
    }
  }
  ranked.sort((a, b) => a.rank.reduce((order, value, index) => order || b.rank[index]! - value, 0))
  return { routes, matchers: ranked.map(({ matcher }) => matcher) }
}

function readPath(path: string, marksRegexes: boolean, place: Place, warn: Warn): PathMatcher {
  if (!path.startsWith('~') && (marksRegexes || PLAIN_PATH.test(path))) {
    if (LIKE_A_PATTERN.test(path))
      warn(place, 'is a plain prefix, in which no character is special; a regex starts with ~')
    return { prefix: writtenPath(path), pattern: undefined }
  }
  const source = path.replace(/^~/, '')
  return {
    prefix: hasOuterChoice(source) ? '' : (LITERAL_START.exec(source)?.[1] ?? ''),
    pattern: compileRegex(source, place)
  }
}

/** Errs towards yes, which only costs the index. */
function hasOuterChoice(source: string): boolean {
  if (/\\Q|\[[\^]?\]|\[:/.test(source)) return source.includes('|')
  let depth = 0
  for (const character of source.replace(/\\.|\[(?:\\.|[^\]\\])*\]/gs, '')) {
    if (character === '(') depth++
    else if (character === ')') depth--
    else if (character === '|' && depth === 0) return true
  }
  return false
}

/** Clients choose the text that these run on, so the engine must not backtrack. */
export function compileRegex(source: string, place: Place, flags?: number): RE2JS | undefined {
  try {
    return RE2JS.compile(source, flags)
  } catch (error) {
    const cause = (error as Error).message.replace('error parsing regexp: ', '').split(': ')[0]
    place.fault(
      `is not a valid regex: ${cause}. The syntax is RE2's, which has no lookaround or backreferences`
    )
    return undefined
  }
}

function readConditions({ methods = [], hosts = [], headers = {} }: Fields, place: Place): Condition[] {
  const conditions: Condition[] = []
  const upperMethods = methods.map((method) => method.toUpperCase())
  if (methods.length > 0) conditions.push(({ method }) => upperMethods.includes(method))

  const hostTests = hosts.map(hostTest)
  if (hosts.length > 0) {
    conditions.push((request) => {
      const { name, port = '80' } = splitHost(request.headers.host)
      return hostTests.some((test) => test(name, port))
    })
  }

  for (const [written, values] of Object.entries(headers)) {
    const name = written.toLowerCase()
    if (name === 'host') place.at('headers', written).fault('cannot be matched here; use "hosts"')
    const tests = values.map((value, index): ((line: string) => boolean) => {
      if (!value.startsWith('~*')) return (line) => line.toLowerCase() === value.toLowerCase()
      const pattern = compileRegex(
        value.slice(2),
        place.at('headers', written, index),
        RE2JS.CASE_INSENSITIVE
      )
      return (line) => pattern!.matcher(line).find()
    })
    conditions.push((request) => headerLines(request, name).some((line) => tests.some((test) => test(line))))
  }
  return conditions
}

function hostTest(written: string): (name: string, port: string) => boolean {
  const wanted = splitHost(written)
  const fixed = wanted.name.replace('*', '')
  let matchesName = (name: string): boolean => name === fixed
  if (wanted.name.startsWith('*')) matchesName = (name) => name.length > fixed.length && name.endsWith(fixed)
  if (wanted.name.endsWith('*')) matchesName = (name) => name.length > fixed.length && name.startsWith(fixed)
  return (name, port) => matchesName(name) && (wanted.port ?? port) === port
}
