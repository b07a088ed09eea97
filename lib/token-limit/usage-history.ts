import type { Usage } from '../usage/usage.js'

export interface Expectation {
  /** Output tokens, reasoning included, that few calls go above. */
  readonly output: number
  /** The share of input that can be counted on to come from the provider's cache. */
  readonly cachedShare: number
}

const MOST_MODELS = 256
const LONGEST_MODEL_NAME = 256
const SAMPLES = 1024
/** Fewer calls than this say too little. It is also how often the figures are worked out again. */
const SAMPLES_PER_UPDATE = 64
const OUTPUT_QUANTILE = 0.9
/** The first calls to end are the short ones, so a small sample is read nearer its top. In standard errors. */
const QUANTILE_MARGIN = 5
/** A cold cache makes a call many times dearer, so hits are trusted less the more they vary. In deviations. */
const CACHE_MARGIN = 1.4

/** The latest calls of one model. */
class Samples {
  expectation: Expectation | undefined
  private readonly outputs = new Float32Array(SAMPLES)
  private readonly inputs = new Float32Array(SAMPLES)
  private readonly cached = new Float32Array(SAMPLES)
  private count = 0

  add(usage: Usage, choices: number): void {
    const slot = this.count++ % SAMPLES
    this.outputs[slot] = (usage.output + usage.reasoning) / choices
    this.inputs[slot] = usage.input + usage.cached_input + usage.cache_write
    this.cached[slot] = usage.cached_input
    if (this.count % SAMPLES_PER_UPDATE === 0) this.update()
  }

  private update(): void {
    const outputs = this.outputs.slice(0, this.count).sort()
    const { length } = outputs
    const rankError = Math.sqrt(length * OUTPUT_QUANTILE * (1 - OUTPUT_QUANTILE))
    const rank = Math.min(length, Math.ceil(length * OUTPUT_QUANTILE + QUANTILE_MARGIN * rankError))
    this.expectation = {
      // Under a very heavy tail the mean is above the quantile, and holds must cover the mean.
      output: Math.max(outputs[rank - 1]!, sum(outputs) / length),
      cachedShare: this.safeCachedShare()
    }
  }

  /** Each call weighs as much as its input. */
  private safeCachedShare(): number {
    const { inputs, cached } = this
    const total = Math.max(1, sum(inputs))
    const mean = sum(cached) / total
    const squares = inputs.reduce(
      (soFar, input, slot) => (input === 0 ? soFar : soFar + input * (cached[slot]! / input - mean) ** 2),
      0
    )
    return Math.max(0, mean - CACHE_MARGIN * Math.sqrt(squares / total))
  }
}

/** What each model has really produced under one rule, in bounded memory. */
export class UsageHistory {
  private readonly models = new Map<string, Samples>()

  of(model: string | undefined): Expectation | undefined {
    return this.models.get(model ?? '')?.expectation
  }

  record(model = '', usage: Usage, choices: number): void {
    if (model.length > LONGEST_MODEL_NAME) return
    const samples = this.models.get(model) ?? new Samples()
    // A map keeps the order of insertion, so its first model is the one unused for longest.
    this.models.delete(model)
    if (this.models.size >= MOST_MODELS) this.models.delete(this.models.keys().next().value!)
    this.models.set(model, samples)
    samples.add(usage, choices)
  }
}

function sum(values: Float32Array): number {
  return values.reduce((total, value) => total + value, 0)
}
