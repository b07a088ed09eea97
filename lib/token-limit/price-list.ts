import type { ModelPrice } from '@pydantic/genai-prices'
import type { Api } from '../api/call.js'
import type { Clock } from '../clock.js'
import { NANOS_PER_DOLLAR } from '../config/budget.js'
import { completePrice, type PricesConfig } from '../config/prices.js'
import type { Rates } from '../config/rule.js'
import { TOKEN_TYPES } from '../usage/usage.js'
import type { Price } from './cost.js'
import { compileGlob, type TextTest } from './glob.js'
import { LONGEST_KEY_PART } from './key.js'

/** Clients choose model names, so what is remembered of them is bounded. */
const MOST_REMEMBERED = 1000

/** Some list prices change with the time of day. */
const REMEMBER_MS = 60_000

/** Where to look when the model's name alone does not say who sells it. */
const PROVIDER_OF_API: Partial<Record<Api, string>> = {
  anthropic: 'anthropic',
  gemini: 'google',
  bedrock_converse: 'aws',
  bedrock_invoke: 'aws',
  cohere: 'cohere'
}

/** Finds a model's price: in the filter's `prices`, else in the offline catalogue. */
export class PriceList {
  private readonly exact = new Map<string, Price>()
  private readonly globs: (readonly [TextTest, Price])[] = []
  private readonly remembered = new Map<string, Price | undefined>()
  private rememberedPeriod = 0

  constructor(
    private readonly config: PricesConfig,
    private readonly clock: Clock
  ) {
    for (const [glob, perMillion] of config.listed) {
      const rates = toNanosPerToken(perMillion)
      if (glob.includes('*')) this.globs.push([compileGlob(glob), () => rates])
      else this.exact.set(glob, () => rates)
    }
  }

  /** A call's counts do not say which of its models made them, so each type of token takes the highest rate. */
  dearest(models: readonly (string | undefined)[], api: Api): Price | undefined {
    const prices: Price[] = []
    for (const model of models) {
      const price = this.find(model, api)
      if (!price) return undefined
      if (!prices.includes(price)) prices.push(price)
    }
    if (prices.length === 1) return prices[0]
    return (promptTokens) => {
      const rates = prices.map((price) => price(promptTokens))
      return Object.fromEntries(
        TOKEN_TYPES.map((type) => [type, Math.max(...rates.map((rate) => rate[type]))])
      ) as Rates
    }
  }

  find(model: string | undefined, api: Api): Price | undefined {
    if (model === undefined || model.length > LONGEST_KEY_PART) return undefined
    const period = Math.floor(this.clock.wallNow() / REMEMBER_MS)
    if (period !== this.rememberedPeriod || this.remembered.size >= MOST_REMEMBERED) this.remembered.clear()
    this.rememberedPeriod = period

    const key = `${api} ${model}`
    if (!this.remembered.has(key)) this.remembered.set(key, this.lookUp(model.toLowerCase(), api))
    return this.remembered.get(key)
  }

  private lookUp(model: string, api: Api): Price | undefined {
    const listed = this.exact.get(model) ?? this.globs.find(([matches]) => matches(model))?.[1]
    if (listed) return listed

    const { catalogue, provider } = this.config
    const timestamp = new Date(this.clock.wallNow())
    const own = PROVIDER_OF_API[api]
    const providers = provider ? [provider] : own ? [own, undefined] : [undefined, 'openai']
    for (const providerId of providers) {
      const found = catalogue.calcPrice({}, model, { providerId, timestamp })
      if (found) return fromCatalogue(found.model_price)
    }
    return undefined
  }
}

function fromCatalogue(price: ModelPrice): Price | undefined {
  // A model that is sold by the second or the image has no price that tokens can be counted in.
  if (price.input_mtok === undefined && price.output_mtok === undefined) return undefined
  const starts = Object.values(price).flatMap((figure) =>
    typeof figure === 'object' ? figure.tiers.map(({ start }) => start) : []
  )
  const tiers = [...new Set([-1, ...starts])]
    .sort((a, b) => b - a)
    .map((start) => ({ start, rates: ratesAbove(start, price) }))
  return (promptTokens) => tiers.find(({ start }) => promptTokens > start)!.rates
}

function ratesAbove(promptTokens: number, price: ModelPrice): Rates {
  const figure = (name: string): number | undefined => {
    const value = price[name]
    if (typeof value !== 'object') return value
    return value.tiers.findLast(({ start }) => start <= promptTokens)?.price ?? value.base
  }
  return toNanosPerToken(
    completePrice({
      input: figure('input_mtok') ?? 0,
      cached_input: figure('cache_read_mtok'),
      cache_write: figure('cache_write_mtok'),
      output: figure('output_mtok') ?? 0,
      reasoning: figure('output_reasoning_mtok')
    })
  )
}

function toNanosPerToken(perMillion: Rates): Rates {
  const scale = NANOS_PER_DOLLAR / 1e6
  return Object.fromEntries(
    Object.entries(perMillion).map(([type, dollars]) => [type, dollars * scale])
  ) as Rates
}
