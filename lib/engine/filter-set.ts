import type { FilterConfig } from '../config/filter.js'
import type { Place } from '../config/place.js'
import { createRateLimit } from '../rate-limit/rate-limit.js'
import { TokenLimit } from '../token-limit/token-limit.js'
import type { Filter, Presenter } from '../core/call.js'
import type { Engine } from './engine.js'
import { BudgetBook } from './budget-book.js'

export interface Declaration {
  readonly config: FilterConfig
  /** Where it applies, such as a route prefix. It identifies the budgets of a filter that has no name. */
  readonly scope: string
  readonly place: Place
  /** Replaces the token filter's own headers and rejections. */
  readonly presenter?: Presenter
}

/** The compiled filters of one configuration. */
export class FilterSet {
  readonly tokenLimits: TokenLimit[] = []
  readonly budgets: BudgetBook

  constructor(private readonly engine: Engine) {
    this.budgets = new BudgetBook(engine)
  }

  /** A budget that another declaration already has is reported to the declaration's place. */
  async add({ config, scope, place, presenter }: Declaration): Promise<Filter> {
    const source = await this.budgets.source(config.name ?? `${config.type}@${scope}`, config.backend, place)
    if (config.type === 'rate_limit') return createRateLimit(config, source, this.engine)
    const filter = new TokenLimit(config, source, this.engine, presenter)
    this.tokenLimits.push(filter)
    return filter
  }

  /** Takes its gauges out of the metrics. */
  retire(): void {
    for (const filter of this.tokenLimits) filter.retire()
  }
}
