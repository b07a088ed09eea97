import { hostname } from 'node:os'
import type { activityReport } from '../../schemas/admin.js'
import type { Checked } from '../../schemas/types.js'
import type { Clock } from '../clock.js'
import { levelRuleName } from '../config/hierarchy.js'
import type { RuleSummary } from '../control/types.js'
import type { Metrics, Tally } from '../telemetry/metrics.js'
import { TOKEN_TYPES } from '../usage/usage.js'

const STEP_MS = 2000
const STEPS_KEPT = 300

const FIGURES = [
  ...TOKEN_TYPES,
  'admitted',
  'denied',
  'hierarchy_denied',
  'soft_over_quota',
  'shadow_denied',
  'estimated',
  'actual'
] as const

type Figures = Record<(typeof FIGURES)[number], number>

interface Step {
  readonly time: number
  /** Idle rules are left out. */
  readonly growth: Map<string, Figures>
}

/** The last ten minutes of this replica's counters, so that the page has a past when it is opened. */
export class Activity {
  private readonly steps: Step[] = []
  private totals: Map<string, Figures>
  private cancel: () => void

  constructor(
    private readonly rules: () => RuleSummary[],
    private readonly metrics: Metrics,
    private readonly clock: Clock
  ) {
    this.totals = this.readTotals()
    this.cancel = clock.after(STEP_MS, () => this.step())
  }

  report(rule: string | undefined): Checked<typeof activityReport> {
    const sums = new Map(Array.from(this.totals.keys(), (rule) => [rule, { rule, admitted: 0, denied: 0 }]))
    for (const { growth } of this.steps) {
      growth.forEach(({ admitted, denied }, name) => {
        const sum = sums.get(name)
        if (!sum) return
        sum.admitted += admitted
        sum.denied += denied
      })
    }
    const history = rule === undefined ? undefined : this.steps.map(({ growth }) => growth.get(rule))
    const series = history && FIGURES.map((name) => [name, history.map((step) => step?.[name] ?? 0)] as const)
    return {
      replica: `${hostname()}:${process.pid}`,
      times: this.steps.map(({ time }) => time),
      step_ms: STEP_MS,
      series: Object.fromEntries(series ?? []),
      rules: [...sums.values()]
    }
  }

  close(): void {
    this.cancel()
  }

  private step(): void {
    const totals = this.readTotals()
    const growth = new Map<string, Figures>()
    for (const [rule, now] of totals) {
      // A rule that a reload brought back has counters from its earlier life, so it starts from here.
      const before = this.totals.get(rule) ?? now
      if (FIGURES.every((name) => now[name] === before[name])) continue
      const grown = { ...now }
      for (const name of FIGURES) grown[name] = Math.max(0, now[name] - before[name])
      growth.set(rule, grown)
    }
    this.totals = totals
    if (this.steps.push({ time: this.clock.wallNow(), growth }) > STEPS_KEPT) this.steps.shift()
    this.cancel = this.clock.after(STEP_MS, () => this.step())
  }

  /** Rules of one name share their counters, whichever filter they are in. */
  private readTotals(): Map<string, Figures> {
    const byName = new Map<string, RuleSummary[]>()
    for (const summary of this.rules()) {
      if (!byName.get(summary.rule)?.push(summary)) byName.set(summary.rule, [summary])
    }
    return new Map(Array.from(byName, ([rule, summaries]) => [rule, this.readFigures(rule, summaries)]))
  }

  /** Asking for a series starts it, so this asks only for those that the rule already has. */
  private readFigures(rule: string, summaries: RuleSummary[]): Figures {
    const { metrics } = this
    const tokens = (type: string): number => metrics.counter('usage_tokens', rule, type).value
    const waived = (mode: string, tally: () => Tally): number =>
      summaries.some(({ enforcement }) => enforcement === mode) ? tally().value : 0
    const levels = summaries.flatMap(({ budgets }) => budgets.filter(({ scope }) => scope === 'level'))
    const actual = metrics.counter('reconciled', rule).value
    return {
      input: tokens('input'),
      cached_input: tokens('cached_input'),
      cache_write: tokens('cache_write'),
      output: tokens('output'),
      reasoning: tokens('reasoning'),
      admitted: metrics.counter('requests', rule, 'admitted').value,
      denied: metrics.counter('requests', rule, 'denied').value,
      hierarchy_denied: [...new Set(levels.map(({ name }) => levelRuleName(name)))].reduce(
        (sum, level) => sum + metrics.counter('requests', level, 'denied').value,
        0
      ),
      soft_over_quota: waived('soft', () => metrics.counter('requests', rule, 'soft_over_quota')),
      shadow_denied: waived('shadow', () => metrics.counter('shadow_denials', rule)),
      // Of settled calls only, so that it lines up with `actual`.
      estimated: actual + metrics.counter('refunded', rule).value - metrics.counter('overage', rule).value,
      actual
    }
  }
}
