import { routeConfig } from '../../schemas/options.js'
import { readFilter } from '../config/filter.js'
import { Place, type Fault } from '../config/place.js'
import { validate } from '../config/validate.js'
import type { Filter } from '../core/call.js'
import type { Engine } from '../engine/engine.js'
import { TokenLimit } from '../token-limit/token-limit.js'
import type { PraxisRateLimitOptions } from './options.js'

/** The filters of one route, by the hook that they run in. */
export type Plan = Readonly<Record<Filter['stage'], readonly Filter[]>>

export const NO_FILTERS: Plan = { request: [], token: [] }

export interface RouteSite {
  readonly config: unknown
  readonly method: string | readonly string[]
  readonly url: string
  /** False when an instance in an inner scope compiles the route's own filters. */
  readonly isOurs: boolean
}

/** Compiles each declared filter once, however many routes it reaches, and works out each route's plan. */
export class RoutePlans {
  private readonly compiled = new Map<unknown, Promise<Filter | undefined>>()
  private readonly checked = new Map<unknown, Promise<readonly Filter[] | undefined>>()
  private inherited: readonly Filter[] = []

  constructor(
    private readonly engine: Engine,
    private readonly options: PraxisRateLimitOptions
  ) {}

  async compileInherited(blocks: readonly unknown[], prefix: string, place: Place): Promise<void> {
    this.inherited = await this.compile(blocks, prefix, place)
  }

  /** Undefined when the route's configuration has a fault, which the first such route adds to `faults`. */
  async planFor({ config, method, url, isOurs }: RouteSite, faults: Fault[]): Promise<Plan | undefined> {
    if (config === false) return NO_FILTERS
    if (config === undefined) return toPlan(this.inherited)
    if (isOurs && !this.checked.has(config)) {
      const methods = typeof method === 'string' || method.length === 1 ? `${String(method)} ` : ''
      const place = new Place(`route ${methods}${url || '/'}`, faults, ['config', 'praxis'])
      this.checked.set(config, this.compileRoute(config, url, place))
    }
    const own = isOurs ? await this.checked.get(config) : []
    const inherits = (Object(config) as { inherit?: unknown }).inherit !== false
    return own && toPlan([...new Set([...(inherits ? this.inherited : []), ...own])])
  }

  private async compileRoute(
    config: unknown,
    url: string,
    place: Place
  ): Promise<readonly Filter[] | undefined> {
    const faultsBefore = place.faults.length
    validate(routeConfig, config, place)
    const { filters } = (config ?? {}) as { filters?: unknown }
    const compiled = await this.compile(Array.isArray(filters) ? filters : [], url, place.at('filters'))
    return place.faults.length === faultsBefore ? compiled : undefined
  }

  private async compile(blocks: readonly unknown[], url: string, place: Place): Promise<Filter[]> {
    // All the routes of one proxy have the same scope.
    const scope = url.replace(/\/?\*?$/, '') || '/'
    const filters: Filter[] = []
    for (const [index, block] of blocks.entries()) {
      const isKnown = this.compiled.has(block)
      if (!isKnown) this.compiled.set(block, this.compileFilter(block, scope, place.at(index)))
      const filter = await this.compiled.get(block)
      if (filter) filters.push(filter)
      else if (isKnown) place.at(index).fault('is invalid, as reported where it was first used')
    }
    return filters
  }

  private async compileFilter(block: unknown, scope: string, place: Place): Promise<Filter | undefined> {
    const { engine } = this
    const config = readFilter(block, place, { env: process.env, hasHostClient: !!engine.options.hostClient })
    if (!config) return undefined
    const filter = await engine.filters.add({ config, scope, place })
    for (const option of ['subject', 'attributes'] as const) {
      if (filter instanceof TokenLimit && filter.reads[option] && !this.options[option]) {
        engine.log.warn(
          { filter: filter.source.filterId },
          `this filter needs the caller's ${option}, but the plugin has no "${option}" option`
        )
      }
    }
    return place.isSound ? filter : undefined
  }
}

function toPlan(filters: readonly Filter[]): Plan {
  return {
    request: filters.filter(({ stage }) => stage === 'request'),
    token: filters.filter(({ stage }) => stage === 'token')
  }
}
