import { listener, praxisFile } from '../../../schemas/gateway/praxis.js'
import type { Place } from '../../config/place.js'
import type { Binding, Description, Listener, Policy, Route, Service } from '../description.js'
import { check, faultUnknownName, fieldsOf, itemsOf } from '../file/faults.js'
import type { ReadContext } from '../load.js'
import { NO_ROUTE } from '../serve/proxy.js'
import { sizeLimit } from '../serve/size-limit.js'
import { readChain, type Link } from './chains.js'
import { readAddress, readClusters, readNamed, type Clusters } from './clusters.js'
import { routeMatchers, type WrittenRoute } from './matching.js'

const ACCOUNTING_TARGET = 'praxis_ai::token_rate_limit::accounting'

/** Accounting records are written at `info`, so a lower threshold shows them too. */
const ACCOUNTING_LEVELS: Readonly<Record<string, string>> = { warn: 'warn', error: 'error', off: 'silent' }

const NOT_FOUND: Policy = {
  name: 'router',
  build: () => [{ admit: (exchange) => exchange.refusal(404, NO_ROUTE) }]
}

/** Reads on past each fault, so that one load lists them all. */
export function readPraxis(
  written: Record<string, unknown>,
  place: Place,
  context: ReadContext
): Description {
  const fields = check(praxisFile, written, place)
  for (const field of Object.keys(fields?.runtime ?? {})) {
    if (field !== 'log_overrides') context.warn(place.at('runtime', field), 'has no effect')
  }
  const chainContext = { ...context, logLevel: accountingLevel(fields?.runtime?.log_overrides ?? {}) }
  const chains = readNamed(written.filter_chains, place.at('filter_chains'), (chain, at) =>
    readChain(chain, at, chainContext)
  )
  const clusters = readClusters(written.clusters, place.at('clusters'))

  const maxBytes = fields?.body_limits?.max_request_bytes
  const bindings = maxBytes
    ? [bind({ name: 'body_limits', build: () => [sizeLimit(maxBytes, false)] }, undefined, -1)]
    : []
  const listeners = readNamed(written.listeners, place.at('listeners'), (item, at) =>
    readListener(item, at, chains, clusters, bindings)
  )
  warnOfUnusedChains(written, place, context)
  const adminAddress = fields?.admin?.address
  return {
    format: 'Praxis',
    listeners: [...listeners.values()].filter((read) => read !== undefined),
    consumers: [],
    bindings,
    adminAddress:
      adminAddress === undefined ? undefined : readAddress(adminAddress, place.at('admin', 'address')),
    drainTimeoutMs:
      fields?.shutdown_timeout_secs === undefined ? undefined : fields.shutdown_timeout_secs * 1000
  }
}

function warnOfUnusedChains(written: Record<string, unknown>, place: Place, { warn }: ReadContext): void {
  const used = new Set(itemsOf(written.listeners).flatMap((item) => itemsOf(fieldsOf(item).filter_chains)))
  itemsOf(written.filter_chains).forEach((chain, index) => {
    if (!used.has(fieldsOf(chain).name))
      warn(place.at('filter_chains', index), 'is on no listener, so its filters never run')
  })
}

/** An override covers its module and all below it, and the longest wins. */
function accountingLevel(overrides: Readonly<Record<string, string>>): string | undefined {
  const [closest] = Object.keys(overrides)
    .filter((module) => `${ACCOUNTING_TARGET}::`.startsWith(`${module}::`))
    .sort((a, b) => b.length - a.length)
  return closest && ACCOUNTING_LEVELS[overrides[closest]!]
}

function bind(policy: Policy, target: Route | undefined, position: number): Binding {
  return { policy, target, owner: undefined, position, precedence: 0, isEarly: false }
}

function toRoute(name: string, service: Service | undefined): Route {
  // A provider's TLS front end routes by `Host`, so it has to get its own name.
  const preservesHost = service?.upstream.targets[0]?.origin.startsWith('https:') !== true
  return { name, service, stripsPath: false, preservesHost, announcesClient: false }
}

function readListener(
  written: unknown,
  place: Place,
  chains: ReadonlyMap<string, Link[]>,
  sharedClusters: Clusters,
  bindings: Binding[]
): Listener | undefined {
  const fields = check(listener, written, place)
  if (!fields) return undefined
  const links = fields.filter_chains.flatMap((name, index): Link[] => {
    const chainPlace = place.at('filter_chains', index)
    const chain = chains.get(name)
    if (!chain) faultUnknownName(chainPlace, name, 'filter chain', chains)
    else if (fields.filter_chains.indexOf(name) === index) return chain
    else chainPlace.fault('is listed twice, so its limits would count twice')
    return [{ kind: 'broken' }]
  })
  const address = readAddress(fields.address, place.at('address'))
  if (links.some(({ kind }) => kind === 'broken')) return undefined
  const [router, ...otherRouters] = links.filter((link) => link.kind === 'router')
  if (!router || otherRouters.length > 0) {
    place.at('filter_chains').fault('must have exactly one router between them')
    return undefined
  }

  const clusters = new Map([
    ...sharedClusters,
    ...links.flatMap((link) => (link.kind === 'balancer' ? [...link.clusters] : []))
  ])
  const routes = router.routes.map((route, index): [WrittenRoute, Route] => {
    if (!clusters.has(route.cluster))
      faultUnknownName(router.place.at('routes', index, 'cluster'), route.cluster, 'cluster', clusters)
    return [route, toRoute(route.path ?? route.path_prefix!, clusters.get(route.cluster))]
  })
  // The filters before the router also see the requests that it has no route for.
  const unrouted = toRoute('none', undefined)
  links.forEach((link, position) => {
    if (link === router) bindings.push(bind(NOT_FOUND, unrouted, position))
    if (link.kind !== 'limit') return
    for (const route of [unrouted, ...routes.map(([, route]) => route)])
      bindings.push(bind(link.policy, route, position))
  })
  const lastResort = { route: unrouted, prefix: '', pattern: undefined, conditions: [] }
  return { name: fields.name, address, matchers: [...routeMatchers(routes), lastResort] }
}
