import Fastify, { type InjectOptions } from 'fastify'
import { Registry } from 'prom-client'
import type { Consumer, Description } from './description.js'
import { createGatewayHost } from './gateway.js'
import { Configuration } from './serve/configuration.js'
import type { Exchange } from './serve/exchange.js'
import { handleError, NO_ROUTE, NO_SERVICE } from './serve/proxy.js'

export interface Sample {
  readonly request: InjectOptions
  /** Stands in for that consumer's key. */
  readonly consumer: Consumer | undefined
  /** Undefined for the first. */
  readonly listener: string | undefined
}

/** Takes a request through the real steps, on empty budgets in memory, and says what it meets. Nothing is forwarded. */
export async function explain(description: Description, sample: Sample): Promise<string[]> {
  const app = Fastify({ frameworkErrors: handleError }).setErrorHandler(handleError)
  const host = createGatewayHost(app, { registry: new Registry() })
  host.engine.ledgers.isOffline = true
  const configuration = await Configuration.build(description, host.engine)

  let lines: string[] | undefined
  app.removeAllContentTypeParsers()
  app.addContentTypeParser('*', (_request, body, done) => done(null, body))
  app.all('/*', async (request, reply) => {
    const exchange = configuration.open(request, reply, host, sample.listener)
    lines = exchange ? await follow(exchange, configuration, sample.consumer) : [`result: 404 ${NO_ROUTE}`]
    exchange?.turnAway()
    return ''
  })
  const { statusCode, statusMessage } = await app.inject(sample.request)
  await app.close()
  return lines ?? [`result: ${statusCode} ${statusMessage}`]
}

async function follow(
  exchange: Exchange,
  configuration: Configuration,
  consumer: Consumer | undefined
): Promise<string[]> {
  const { name, service } = exchange.route
  const lines = [`route: ${name}`]
  if (service) {
    const urls = service.upstream.targets.map(({ origin }) => origin + exchange.upstreamPath)
    lines.push(`service: ${service.name}`, `upstream: ${urls.join(', ')}`)
  }

  if (consumer && !configuration.planFor(exchange).bindings.some(({ policy }) => policy.name === 'key-auth'))
    lines.push('consumer: none, because this route has no key-auth')

  for (const isEarly of [true, false]) {
    for (const binding of configuration.planFor(exchange).bindings) {
      if (binding.isEarly !== isEarly) continue
      const { policy, steps } = binding
      lines.push(policy.name)
      if (policy.name === 'key-auth') exchange.consumer = consumer
      for (const step of steps) {
        for (const line of (await step.explain?.(exchange)) ?? []) lines.push(`  ${line}`)
        const rejection = await step.admit(exchange)
        if (rejection) return [...lines, `result: ${rejection.status} ${rejection.message}`]
      }
      if (policy.name === 'key-auth' && exchange.consumer) lines.push(...describeConsumer(exchange.consumer))
    }
  }
  return [...lines, service ? 'result: forwarded' : `result: 503 ${NO_SERVICE}`]
}

function describeConsumer({ identity: { subject, attributes } }: Consumer): string[] {
  return [
    `  consumer: ${subject}`,
    ...Object.entries(attributes).map(([name, value]) => `  attribute ${name}: ${String(value)}`)
  ]
}
