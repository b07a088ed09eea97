import {
  filterChain,
  filterEntry,
  loadBalancer,
  router,
  tokenCount
} from '../../../schemas/gateway/praxis.js'
import { readFilter } from '../../config/filter.js'
import type { Place } from '../../config/place.js'
import { suggestion } from '../../config/suggest.js'
import type { Policy } from '../description.js'
import { check, fieldsOf, itemsOf, readApart } from '../file/faults.js'
import type { ReadContext } from '../load.js'
import { filterPolicy, onlyIf } from '../serve/filter-steps.js'
import { readClusters, type Clusters } from './clusters.js'
import { filterCondition, type WrittenRoute } from './matching.js'

const FILTERS = ['router', 'load_balancer', 'rate_limit', 'token_rate_limit', 'token_count']
const ENTRY_FIELDS = Object.keys(filterEntry.properties).filter((field) => field !== 'filter')

export type Link =
  | { readonly kind: 'limit'; readonly policy: Policy }
  | { readonly kind: 'router'; readonly routes: readonly WrittenRoute[]; readonly place: Place }
  | { readonly kind: 'balancer'; readonly clusters: Clusters }
  /** A filter with a fault. */
  | { readonly kind: 'broken' }

export interface ChainContext extends ReadContext {
  /** The accounting level that `runtime.log_overrides` asks for. */
  readonly logLevel: string | undefined
}

const BROKEN: Link = { kind: 'broken' }

export function readChain(written: unknown, place: Place, context: ChainContext): Link[] {
  check(filterChain, written, place)
  const { name, filters } = fieldsOf(written)
  return itemsOf(filters).flatMap(
    (entry, index) =>
      readApart(place.at('filters', index), (own) =>
        readLink(entry, `chain:${String(name)}`, own, context)
      ) ?? BROKEN
  )
}

function readLink(written: unknown, scope: string, place: Place, context: ChainContext): Link[] {
  const entry = check(filterEntry, written, place)
  const block = Object.fromEntries(
    Object.entries(fieldsOf(written)).filter(([field]) => !ENTRY_FIELDS.includes(field))
  )
  const { filter } = block
  if (typeof filter !== 'string') return []
  const conditions = entry?.conditions ?? []
  if (conditions.length > 0 && (filter === 'router' || filter === 'load_balancer')) {
    place.at('conditions').fault(`are not supported on a ${filter}`)
  }

  switch (filter) {
    case 'router': {
      const routes = check(router, block, place)?.routes ?? []
      routes.forEach(({ path, path_prefix: prefix }, index) => {
        if ((path === undefined) === (prefix === undefined))
          place.at('routes', index).fault('needs either "path" or "path_prefix"')
      })
      return [{ kind: 'router', routes, place }]
    }
    case 'load_balancer':
      check(loadBalancer, block, place)
      return [{ kind: 'balancer', clusters: readClusters(block.clusters, place.at('clusters')) }]
    case 'token_count':
      check(tokenCount, block, place)
      return []
    case 'rate_limit':
    case 'token_rate_limit': {
      if (entry?.failure_mode === 'open')
        context.warn(place.at('failure_mode'), 'has no effect; use backend.on_failure: open')
      if (filter === 'token_rate_limit') block.log_level ??= context.logLevel
      const config = readFilter(block, place, { env: undefined, hasHostClient: context.hasHostClient })
      if (!config) return []
      const policy = filterPolicy(config, scope, place)
      if (conditions.length === 0) return [{ kind: 'limit', policy }]
      const applies = filterCondition(conditions)
      const build: Policy['build'] = async (buildContext) =>
        (await policy.build(buildContext)).map((step) => onlyIf(applies, step))
      return [{ kind: 'limit', policy: { ...policy, build } }]
    }
    default:
      place
        .at('filter')
        .fault(
          `the filter "${filter}" is not supported${suggestion(filter, FILTERS) || `. These are: ${FILTERS.join(', ')}`}`
        )
      return []
  }
}
