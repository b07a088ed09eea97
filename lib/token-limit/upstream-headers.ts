import type { Call } from '../core/call.js'
import type { Grant, Hold } from '../ledger/ledger.js'
import { formatAmount } from './presenter.js'
import type { Rule } from './rule.js'

/** Every tier that usage has reached fires. They are in rising order, so for one header the highest wins. */
export function setTierHeaders(rule: Rule, call: Call, { standings }: Grant): void {
  const { tiers } = rule.config
  if (tiers.length === 0) return
  const { capacity, remaining } = standings[0]!
  const used = Math.floor(capacity - remaining)
  tiers.forEach(({ threshold, headers }, index) => {
    if (used < threshold) return
    rule.tierActivations[index]!.value += 1
    for (const [name, value] of headers) call.setUpstreamHeader(name, value)
  })
}

export function setOverQuotaHeaders(rule: Rule, call: Call, holds: readonly Hold[], grant: Grant): void {
  const { headers, remainingHeader, usedHeader } = rule.config.overQuota!
  const { holdIndex } = grant.refusal!
  const { capacity, remaining } = grant.standings[holdIndex]!
  const { unit } = holds[holdIndex]!.budget.spec
  for (const [name, value] of headers) call.setUpstreamHeader(name, value)
  if (remainingHeader) call.setUpstreamHeader(remainingHeader, formatAmount(remaining, unit))
  if (usedHeader) call.setUpstreamHeader(usedHeader, formatAmount(capacity - Math.floor(remaining), unit))
}
