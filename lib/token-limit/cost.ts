/** Converts tokens into the unit of a budget. */
import type { Rates } from '../config/rule.js'
import type { Unit } from '../ledger/ledger.js'
import { roundUp } from '../round-up.js'
import type { Usage } from '../usage/usage.js'

/** In unweighted tokens. */
export interface Estimate {
  readonly input: number
  readonly cachedInput: number
  readonly output: number
  /** A fixed figure, which says nothing of input or output. */
  readonly flat: number
}

/** Billionths of a dollar per token. Some models cost more once the prompt is long. */
export type Price = (promptTokens: number) => Rates

export interface Tariff {
  readonly weights: Rates
  readonly price: Price | undefined
}

const INPUT_ONLY: Rates = { input: 1, cached_input: 1, cache_write: 1, output: 0, reasoning: 0 }
const OUTPUT_ONLY: Rates = { input: 0, cached_input: 0, cache_write: 0, output: 1, reasoning: 1 }
const FREE: Rates = { input: 0, cached_input: 0, cache_write: 0, output: 0, reasoning: 0 }

function ratesOf(unit: Unit, tariff: Tariff, promptTokens: number): Rates {
  switch (unit) {
    case 'tokens':
      return tariff.weights
    case 'usd':
      return tariff.price!(promptTokens)
    case 'input_tokens':
      return INPUT_ONLY
    case 'output_tokens':
      return OUTPUT_ONLY
    case 'requests':
      return FREE
  }
}

export function usageCost(unit: Unit, tariff: Tariff, usage: Usage): number {
  if (unit === 'requests') return 1
  const rates = ratesOf(unit, tariff, usage.input + usage.cached_input + usage.cache_write)
  return roundUp(
    usage.input * rates.input +
      usage.cached_input * rates.cached_input +
      usage.cache_write * rates.cache_write +
      usage.output * rates.output +
      usage.reasoning * rates.reasoning
  )
}

/** The most that one token under an output cap can cost: the cap covers reasoning too. */
export function outputRate(unit: Unit, tariff: Tariff, promptTokens: number): number {
  const { output, reasoning } = ratesOf(unit, tariff, promptTokens)
  return Math.max(output, reasoning)
}

export function estimateCost(
  unit: Unit,
  tariff: Tariff,
  { input, cachedInput, output, flat }: Estimate
): number {
  if (unit === 'requests') return 1
  const rates = ratesOf(unit, tariff, input + cachedInput)
  const perOutput = Math.max(rates.output, rates.reasoning)
  const perFlat = unit === 'usd' ? Math.max(rates.input, perOutput) : 1
  return roundUp(input * rates.input + cachedInput * rates.cached_input + output * perOutput + flat * perFlat)
}
