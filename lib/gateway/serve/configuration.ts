import type { FastifyReply, FastifyRequest } from 'fastify'
import type { Engine } from '../../engine/engine.js'
import { FilterSet } from '../../engine/filter-set.js'
import type { Host } from '../../plugin/fastify-call.js'
import type { Binding, BuildContext, Description, Policy, Route, Step } from '../description.js'
import { Exchange } from './exchange.js'
import { lenientPath, routingPath } from './request-path.js'
import { RouteTable } from './route-table.js'

export interface BuiltBinding extends Binding {
  readonly steps: readonly Step[]
}

interface Plan {
  readonly bindings: readonly BuiltBinding[]
  /** The steps up to authentication, and those after it. */
  readonly early: readonly Step[]
  readonly late: readonly Step[]
}

type ByTarget = Map<Binding['target'], BuiltBinding[]>

/** Upstreams trust these, so a client never sets them. Some servers read `_` or `.` in a name as `-`. */
const CONSUMER_HEADER =
  /^x[-_.](consumer[-_.](id|username|custom[-_.]id|groups)|credential[-_.](identifier|username)|anonymous[-_.]consumer|authenticated[-_.](groups|scope|userid))$/

/** A description, built and ready for requests. A reload replaces it whole. */
export class Configuration {
  private readonly tables: ReadonlyMap<string | undefined, RouteTable>
  private readonly byOwner = new Map<Binding['owner'], ByTarget>()
  private readonly commonPlans = new Map<Route, Plan>()

  static async build(description: Description, engine: Engine): Promise<Configuration> {
    const made = new Map<string, unknown>()
    const context: BuildContext = {
      engine,
      filters: new FilterSet(engine),
      shared<T>(identity: string, make: () => T): T {
        if (!made.has(identity)) made.set(identity, make())
        return made.get(identity) as T
      }
    }
    const steps = new Map<Policy, Step[]>()
    for (const { policy } of description.bindings) {
      if (!steps.has(policy)) steps.set(policy, await policy.build(context))
    }
    return new Configuration(description, context.filters, steps)
  }

  private constructor(
    readonly description: Description,
    readonly filters: FilterSet,
    steps: ReadonlyMap<Policy, Step[]>
  ) {
    // The first listener is the app's own server, whose sockets carry no name.
    this.tables = new Map(
      description.listeners.map(({ name, matchers }, index) => [
        index === 0 ? undefined : name,
        new RouteTable(matchers)
      ])
    )
    for (const binding of description.bindings) {
      const { owner, target, policy } = binding
      if (!this.byOwner.has(owner)) this.byOwner.set(owner, new Map())
      const byTarget = this.byOwner.get(owner)!
      if (!byTarget.has(target)) byTarget.set(target, [])
      byTarget.get(target)!.push({ ...binding, steps: steps.get(policy)! })
    }
  }

  /** Undefined when no route takes the request. */
  open(
    request: FastifyRequest,
    reply: FastifyReply,
    host: Host,
    listener: string | undefined
  ): Exchange | undefined {
    const { method, url, headers } = request.raw
    // Its answer is the request as the upstream got it, with the provider's key.
    if (method === 'TRACE') refuse(405, 'TRACE is never forwarded')
    const queryStart = url!.indexOf('?')
    const written = queryStart < 0 ? url! : url!.slice(0, queryStart)
    // The upstream would read such a path differently from the router.
    if (!written.startsWith('/') || /[#\\]/.test(written)) refuse(400, 'The request has no valid path')
    for (const name in headers) if (name[0] === 'x' && CONSUMER_HEADER.test(name)) delete headers[name]

    const path = routingPath(written)
    const table = this.tables.get(listener)
    const match = table?.find(request, path)
    if (!match) return undefined
    // Otherwise `/v1%2Fchat` would take an open route to what a route for `/v1/chat` guards.
    const lenient = lenientPath(path)
    const rival = lenient === path ? undefined : table!.find(request, lenient)
    if (rival && rival.rank < match.rank && rival.route !== match.route) {
      refuse(400, 'The upstream may read the path as that of another route')
    }
    return new Exchange(request, reply, host, path, match)
  }

  /** The policies for an exchange's route and, once that is known, its consumer. */
  planFor({ route, consumer }: Exchange): Plan {
    let common = this.commonPlans.get(route)
    if (!common) this.commonPlans.set(route, (common = toPlan(this.bindingsOf(undefined, route))))
    if (!consumer || this.byOwner.size <= (this.byOwner.has(undefined) ? 1 : 0)) return common
    const own = [consumer, ...consumer.groups].flatMap((owner) => this.bindingsOf(owner, route))
    return own.length === 0 ? common : toPlan([...own, ...common.bindings])
  }

  private bindingsOf(owner: Binding['owner'], route: Route): BuiltBinding[] {
    const byTarget = this.byOwner.get(owner)
    const targets = route.service ? [route, route.service, undefined] : [route, undefined]
    return byTarget ? targets.flatMap((target) => byTarget.get(target) ?? []) : []
  }
}

function refuse(statusCode: number, message: string): never {
  throw Object.assign(new Error(message), { statusCode })
}

/** The sort is stable, so between two groups the first by name wins. */
function toPlan(candidates: BuiltBinding[]): Plan {
  const bindings = candidates
    .sort((a, b) => a.position - b.position || a.precedence - b.precedence)
    .filter(({ position }, index, sorted) => position !== sorted[index - 1]?.position)
  const early: Step[] = []
  const late: Step[] = []
  for (const { isEarly, steps } of bindings) (isEarly ? early : late).push(...steps)
  return { bindings, early, late }
}
