import { Counter, Gauge, type Registry } from 'prom-client'
import { COUNTERS, GAUGES, type MetricDefinition } from './metric-definitions.js'

/** The request path adds to a plain number. prom-client gets it when it is scraped. */
export interface Tally {
  value: number
}

interface CounterSeries extends Tally {
  readonly labels: string[]
  scraped: number
}

interface GaugeSeries {
  readonly labels: readonly string[]
  readonly read: () => number | undefined
}

type CounterName = keyof typeof COUNTERS
type GaugeName = keyof typeof GAUGES
type LabelValues<Labels extends readonly string[]> = string[] & { readonly length: Labels['length'] }

const byRegistry = new WeakMap<Registry, Metrics>()

/** The metrics of one registry, shared by every plugin instance that uses it. */
export class Metrics {
  private readonly counters = new Map<MetricDefinition, Map<string, CounterSeries>>()
  private readonly gauges = new Map<MetricDefinition, Set<GaugeSeries>>()

  static of(registry: Registry): Metrics {
    // A registry that was cleared has lost our metrics.
    if (!byRegistry.has(registry) || !registry.getSingleMetric(COUNTERS.requests.name)) {
      byRegistry.set(registry, new Metrics(registry))
    }
    return byRegistry.get(registry)!
  }

  private constructor(registry: Registry) {
    for (const definition of Object.values(COUNTERS)) this.registerCounter(definition, registry)
    for (const definition of Object.values(GAUGES)) this.registerGauge(definition, registry)
  }

  /** Finds or starts a series. Hot paths keep the result. */
  counter<Name extends CounterName>(
    name: Name,
    ...labels: LabelValues<(typeof COUNTERS)[Name]['labels']>
  ): Tally {
    const allSeries = this.counters.get(COUNTERS[name])!
    const key = JSON.stringify(labels)
    if (!allSeries.has(key)) allSeries.set(key, { labels, value: 0, scraped: 0 })
    return allSeries.get(key)!
  }

  /** Sources with the same labels add up. Returns a function that removes this one. */
  gauge<Name extends GaugeName>(
    name: Name,
    labels: LabelValues<(typeof GAUGES)[Name]['labels']>,
    read: () => number | undefined
  ): () => void {
    const allSeries = this.gauges.get(GAUGES[name])!
    const series = { labels, read }
    allSeries.add(series)
    return () => allSeries.delete(series)
  }

  private registerCounter(definition: MetricDefinition, registry: Registry): void {
    const allSeries = new Map<string, CounterSeries>()
    this.counters.set(definition, allSeries)
    new Counter({
      ...describe(definition, registry),
      collect() {
        for (const series of allSeries.values()) {
          this.labels(...series.labels).inc(series.value - series.scraped)
          series.scraped = series.value
        }
      }
    })
  }

  private registerGauge(definition: MetricDefinition, registry: Registry): void {
    const allSeries = new Set<GaugeSeries>()
    this.gauges.set(definition, allSeries)
    new Gauge({
      ...describe(definition, registry),
      collect() {
        this.reset()
        for (const { labels, read } of allSeries) {
          const value = read()
          if (value !== undefined) this.labels(...labels).inc(value)
        }
      }
    })
  }
}

function describe(
  { name, help, labels }: MetricDefinition,
  registry: Registry
): { name: string; help: string; labelNames: readonly string[]; registers: Registry[] } {
  return { name, help, labelNames: labels, registers: [registry] }
}
