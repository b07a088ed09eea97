/** The two filters as steps of a gateway. */
import type { KeyPart } from '../../config/key.js'
import type { FilterConfig } from '../../config/filter.js'
import type { Place } from '../../config/place.js'
import type { Algorithm, Hold } from '../../ledger/ledger.js'
import { Claim } from '../../token-limit/claim.js'
import { formatAmount } from '../../token-limit/presenter.js'
import type { RuleBudget } from '../../token-limit/rule.js'
import type { TokenLimit } from '../../token-limit/token-limit.js'
import { isFree } from '../../token-limit/unmetered.js'
import type { Policy, Step } from '../description.js'
import type { Exchange } from './exchange.js'

export function filterPolicy(config: FilterConfig, scope: string, place: Place): Policy {
  return {
    name: config.type,
    tokenLimit: config.type === 'token_rate_limit' ? config : undefined,
    async build({ filters }) {
      const filter = await filters.add({ config, scope, place })
      return [
        {
          admit: (exchange) => filter.admit(exchange),
          explain: (exchange) =>
            config.type === 'rate_limit'
              ? [`${config.mode}: ${config.ratePerSecond} requests a second, in bursts of ${config.burst}`]
              : explainTokens(filter as TokenLimit, exchange)
        }
      ]
    }
  }
}

/** The step runs only for requests that meet the condition. */
export function onlyIf(applies: (exchange: Exchange) => boolean, step: Step): Step {
  return {
    admit: (exchange) => (applies(exchange) ? step.admit(exchange) : undefined),
    explain: (exchange) =>
      applies(exchange) ? (step.explain?.(exchange) ?? []) : ['skipped: its conditions do not hold']
  }
}

export async function explainTokens(filter: TokenLimit, exchange: Exchange): Promise<string[]> {
  if (isFree(exchange)) return ['free: this call generates nothing']
  await exchange.identify()
  await exchange.readBody(filter.config.bodyLimits)
  const rule = filter.findRule(exchange)
  if (typeof rule !== 'object') return ['no rule matches']

  const lines = [`rule: ${rule.config.name} (${rule.config.enforcement})`]
  const claim = Claim.of(rule, exchange, rule.budgets)
  if (!(claim instanceof Claim)) return [...lines, claim.message]
  const admission = await claim.apply()
  // Given back, so that the step itself decides as it would for a first request.
  if (admission.admitted)
    filter.source.ledger.settle(
      admission,
      claim.holds.map(() => 0)
    )

  const { input, cachedInput, output, flat } = claim.estimate
  const parts = flat > 0 ? 'fixed' : `input ${Math.ceil(input + cachedInput)}, output ${Math.ceil(output)}`
  return [
    ...lines,
    `model: ${exchange.model ?? 'none'}`,
    `estimate: ${claim.estimatedTokens} tokens (${parts})`,
    ...claim.holds.map((hold, index) => describeHold(hold, rule.budgets[index]!, exchange))
  ]
}

function describeHold({ amount, capacity }: Hold, { config }: RuleBudget, exchange: Exchange): string {
  const { name, unit, algorithm, key } = config
  const holds = `holds ${formatAmount(amount, unit)} of ${formatAmount(capacity, unit)} ${unit}`
  const parts = key.map((part) => `${part.label} = ${describeKeyPart(part, exchange) ?? 'missing'}`)
  return `budget ${name}: ${holds} ${describeAlgorithm(algorithm)}; key: ${parts.join(', ') || 'global'}`
}

function describeAlgorithm(algorithm: Algorithm): string {
  switch (algorithm.kind) {
    case 'sliding_window':
      return `in any ${algorithm.windowMs / 1000} s`
    case 'calendar':
      return `per ${algorithm.period} (${algorithm.timeZone})`
    case 'token_bucket':
      return 'in a bucket'
    case 'concurrency':
      return 'at once'
  }
}

function describeKeyPart(part: KeyPart, exchange: Exchange): string | undefined {
  const { subject, attributes } = exchange.identity
  switch (part.kind) {
    case 'subject':
      return subject
    case 'attribute':
      return attributes[part.name]?.toString()
    case 'header':
      // Any header may hold a key.
      return exchange.firstHeader(part.name) && '(its value)'
    case 'model':
      return (part.header && exchange.firstHeader(part.header)) || exchange.model
    case 'ip':
      return part.header && exchange.firstHeader(part.header) ? `(from ${part.header})` : exchange.ip
  }
}
