import type { BackendConfig } from '../config/backend.js'
import { DAY_MS } from '../config/duration.js'
import { formatPath, type Place } from '../config/place.js'
import type { BudgetSource } from '../core/services.js'
import type { Algorithm, Budget } from '../ledger/ledger.js'
import type { Engine } from './engine.js'

/** Gives each budget of a configuration its identity, and sees that no two declarations share one. */
export class BudgetBook {
  private readonly owners = new Map<string, Place>()
  private readonly byNamespace = new Map<string, Budget[]>()

  constructor(private readonly engine: Engine) {}

  async source(filterId: string, { store, failsOpen }: BackendConfig, place: Place): Promise<BudgetSource> {
    const ledger = await this.engine.ledgers.open(store)
    const neighbours = (store && this.byNamespace.get(store.namespace)) ?? []
    if (store) this.byNamespace.set(store.namespace, neighbours)
    return {
      filterId,
      ledger,
      failsOpen,
      open: (rule, name, spec, events) => {
        // Stored usage is found by this text, so its form never changes.
        const id = JSON.stringify([filterId, rule, name])
        this.claim(`${store?.namespace ?? ''}${id}`, place)
        if (!store && outlastsRestarts(spec.algorithm)) {
          this.engine.log.warn(
            { filter: filterId, rule, budget: name },
            'this budget spans a day or more but is kept in memory, so a restart resets it; use a valkey backend to keep it'
          )
        }
        const budget = ledger.open({ ...spec, id }, events)
        neighbours.push(budget)
        return budget
      },
      openReservations: (budget) =>
        (store ? neighbours : [budget])
          .filter(({ spec }) => spec.algorithm.kind === budget.spec.algorithm.kind)
          .reduce((sum, { openReservations }) => sum + openReservations, 0)
    }
  }

  private claim(identity: string, place: Place): void {
    const owner = this.owners.get(identity)
    if (!owner) this.owners.set(identity, place)
    else if (place.isSound) {
      place.fault(
        `would share a budget with ${owner.origin}: ${formatPath(owner.path)}; give each its own "name"`
      )
    }
  }
}

function outlastsRestarts(algorithm: Algorithm): boolean {
  if (algorithm.kind === 'sliding_window') return algorithm.windowMs >= DAY_MS
  return algorithm.kind === 'calendar' && !['second', 'minute', 'hour'].includes(algorithm.period)
}
