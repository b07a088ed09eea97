import { createRequire } from 'node:module'
import type * as GenaiPrices from '@pydantic/genai-prices'
import type { Place } from './place.js'
import type { Rates } from './rule.js'

export type Catalogue = typeof GenaiPrices

export interface PricesConfig {
  /** Dollars per million tokens, by lower-case name or glob, in the order written. */
  readonly listed: readonly (readonly [glob: string, perMillion: Rates])[]
  readonly provider: string | undefined
  readonly catalogue: Catalogue
}

type WrittenPrice = Pick<Rates, 'input' | 'output'> & Partial<Rates>

/** A type of token without its own price costs what plain input or output does. */
export function completePrice({ input, output, cached_input, cache_write, reasoning }: WrittenPrice): Rates {
  return {
    input,
    cached_input: cached_input ?? input,
    cache_write: cache_write ?? input,
    output,
    reasoning: reasoning ?? output
  }
}

export function readPrices(
  written: Record<string, WrittenPrice>,
  provider: string | undefined,
  filterPlace: Place
): PricesConfig {
  // Loaded here, so that a configuration without money does not pay for it.
  const catalogue = createRequire(import.meta.url)('@pydantic/genai-prices') as Catalogue
  if (provider !== undefined && !catalogue.findProvider({ providerId: provider })) {
    filterPlace
      .at('price_provider')
      .fault(
        `got ${JSON.stringify(provider)}; expected a provider id of @pydantic/genai-prices, such as azure or groq`
      )
  }
  const listed = Object.entries(written).map(
    ([glob, price]) => [glob.toLowerCase(), completePrice(price)] as const
  )
  return { listed, provider, catalogue }
}
