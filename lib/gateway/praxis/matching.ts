import type { filterEntry, requestMatch, router } from '../../../schemas/gateway/praxis.js'
import type { Checked } from '../../../schemas/types.js'
import { comparablePath } from '../../config/match.js'
import { normalizePath } from '../../api/endpoint.js'
import type { Condition, Matcher, Route } from '../description.js'
import type { Exchange } from '../serve/exchange.js'
import { writtenPath } from '../serve/request-path.js'
import { headerLines, splitHost } from '../serve/route-table.js'

export type WrittenRoute = Checked<typeof router>['routes'][number]
type Conditions = NonNullable<Checked<typeof filterEntry>['conditions']>
type Test = (exchange: Exchange) => boolean

/** An exact path wins, then the longest prefix, then the most other conditions. */
export function routeMatchers(routes: readonly (readonly [WrittenRoute, Route])[]): Matcher[] {
  const isExact = (index: number): number => Number(routes[index]![0].path !== undefined)
  return routes
    .map(([written, route], index) => ({ matcher: routeMatcher(written, route), exact: isExact(index) }))
    .sort(
      ({ matcher: a, exact: aExact }, { matcher: b, exact: bExact }) =>
        bExact - aExact || b.prefix.length - a.prefix.length || b.conditions.length - a.conditions.length
    )
    .map(({ matcher }) => matcher)
}

function routeMatcher(
  { path, path_prefix: pathPrefix, host, headers = {} }: WrittenRoute,
  route: Route
): Matcher {
  const prefix = writtenPath(path ?? pathPrefix ?? '/')
  const conditions = Object.entries(headers).map(
    ([name, value]): Condition =>
      (request) =>
        headerLines(request, name.toLowerCase()).includes(value)
  )
  if (path !== undefined) conditions.push((_request, requestPath) => requestPath === prefix)
  if (host !== undefined) {
    const wanted = host.toLowerCase()
    conditions.push((request) => {
      const { name } = splitHost(request.headers.host)
      // A wildcard stands for one label.
      return (wanted.startsWith('*.') ? name.replace(/^[^.]+/, '*') : name) === wanted
    })
  }
  return { route, prefix, pattern: undefined, conditions }
}

/**
 * Whether a filter runs. Upstreams read many spellings as one path, so `when` takes them all and `unless` only
 * the one written: neither is then a way round a limit.
 */
export function filterCondition(conditions: Conditions): Test {
  const tests = conditions.flatMap(({ when, unless }): Test[] => {
    const exempts = unless && matchTests(unless, (path) => path)
    return [
      ...(when
        ? matchTests(when, (path, isPrefix) =>
            isPrefix ? normalizePath(path).toLowerCase() : comparablePath(normalizePath(path))
          )
        : []),
      ...(exempts ? [(exchange: Exchange) => !exempts.every((test) => test(exchange))] : [])
    ]
  })
  return (exchange) => tests.every((test) => test(exchange))
}

function matchTests(
  { path, path_prefix: prefix, methods, headers = {} }: Checked<typeof requestMatch>,
  spell: (path: string, isPrefix: boolean) => string
): Test[] {
  const tests = Object.entries(headers).map(
    ([name, value]): Test =>
      (exchange) =>
        exchange.firstHeader(name.toLowerCase()) === value
  )
  if (path !== undefined) {
    const wanted = spell(writtenPath(path), false)
    tests.push(({ routedPath }) => spell(routedPath, false) === wanted)
  }
  if (prefix !== undefined) {
    const wanted = spell(writtenPath(prefix), true)
    tests.push(({ routedPath }) => spell(routedPath, true).startsWith(wanted))
  }
  const upperMethods = methods?.map((method) => method.toUpperCase())
  if (upperMethods) tests.push(({ method }) => upperMethods.includes(method))
  return tests
}
