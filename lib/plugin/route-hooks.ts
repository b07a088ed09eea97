import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from 'fastify'
import { ConfigError, type Fault } from '../config/place.js'
import type { Filter } from '../core/call.js'
import type { Host } from './fastify-call.js'
import { NO_FILTERS, type Plan, type RoutePlans, type RouteSite } from './route-plans.js'
import { callOf, runFilters } from './run-filters.js'

type Done = (error?: Error) => void
type Hook = (request: FastifyRequest, reply: FastifyReply, done: Done) => void

/** Gives each route that is declared from now on its own hooks, and serves earlier ones from the instance's. */
export function hookRoutes(
  app: FastifyInstance,
  host: Host,
  plans: RoutePlans,
  owns: (scope: FastifyInstance) => boolean
): void {
  const HOOKED = Symbol('praxis.hooked')
  const declared: { readonly site: RouteSite; plan: Plan }[] = []

  function run(
    filters: readonly Filter[],
    request: FastifyRequest,
    reply: FastifyReply,
    done: Done,
    isEarly = false
  ): void {
    if (filters.length === 0) return done()
    const call = callOf(request, reply, host)
    call.precedesAuthentication = isEarly
    runFilters(filters, call, done)
  }

  app.addHook('onRoute', function (options) {
    const { method, url, config } = options
    const route = { site: { config: config?.praxis, method, url, isOurs: owns(this) }, plan: NO_FILTERS }
    declared.push(route)
    options.config = { ...config, [HOOKED]: true } as typeof config

    const limitRequests: Hook = (request, reply, done) => {
      // From the start, so that a hook can report usage before admission.
      if (route.plan.token.length > 0) callOf(request, reply, host)
      run(route.plan.request, request, reply, done)
    }
    const limitTokens: Hook = (request, reply, done) => run(route.plan.token, request, reply, done)
    options.onRequest = [limitRequests, ...hooksOf(options.onRequest)]
    runLast(options, limitTokens)
    // Again once later plugins have seen the route: one of them may have added its authentication.
    this.after(() => runLast(options, limitTokens))
  })

  app.addHook('onReady', async () => {
    const faults: Fault[] = []
    for (const route of declared.splice(0))
      route.plan = (await plans.planFor(route.site, faults)) ?? NO_FILTERS
    if (faults.length > 0) throw new ConfigError(faults)
  })

  // Fastify shows us an earlier route only when a request reaches it, so that is when it is compiled.
  const earlyPlans = new WeakMap<object, Plan | Promise<Plan>>()

  async function compileEarly(
    { config, method, url = '' }: FastifyRequest['routeOptions'],
    isOurs: boolean
  ): Promise<Plan> {
    const faults: Fault[] = []
    const plan = await plans.planFor({ config: config.praxis, method, url, isOurs }, faults)
    if (faults.length > 0) app.log.error(new ConfigError(faults))
    if (!plan)
      throw new Error("This route's rate limit configuration is invalid; the server's log has the details")
    earlyPlans.set(config, plan)
    return plan
  }

  const earlyHook =
    (stage: Filter['stage']): Hook =>
    (request, reply, done) => {
      const route = request.routeOptions
      if (HOOKED in route.config || route.url === undefined) return done()
      let plan = earlyPlans.get(route.config)
      if (!plan) earlyPlans.set(route.config, (plan = compileEarly(route, owns(request.server))))
      if (plan instanceof Promise)
        plan.then((compiled) => run(compiled[stage], request, reply, done, true), done)
      else run(plan[stage], request, reply, done, true)
    }
  app.addHook('onRequest', earlyHook('request'))
  app.addHook('preHandler', earlyHook('token'))
}

function runLast(options: RouteOptions, hook: Hook): void {
  options.preHandler = [...hooksOf(options.preHandler).filter((other) => other !== hook), hook]
}

function hooksOf(hooks: unknown): Hook[] {
  return hooks ? ([hooks].flat() as Hook[]) : []
}
