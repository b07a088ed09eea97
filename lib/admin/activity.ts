import { hostname } from 'node:os'
import type { activityReport } from '../../schemas/admin.js'
import type { Checked } from '../../schemas/types.js'
import type { Clock } from '../clock.js'
import type { RuleSummary } from '../control/types.js'
import type { Metrics } from '../telemetry/metrics.js'
import { FIGURES, figureReader, type FigureName } from './figures.js'

type Report = Checked<typeof activityReport>

const STEP_MS = 2000
const STEPS_KEPT = 300

interface Step {
  readonly time: number
  /** By rule, in the order of `FIGURES`. Idle rules are left out. */
  readonly growth: Map<string, number[]>
}

interface Track {
  /** The figures at the last step. */
  totals: number[]
  /** Their growth over the steps that are kept. */
  readonly sums: number[]
}

const zeros = (): number[] => FIGURES.map(() => 0)

/** The last ten minutes of this replica's counters, so that the page has a past when it is opened. */
export class Activity {
  private readonly steps: Step[] = []
  private readonly tracks = new Map<string, Track>()
  private watched: readonly RuleSummary[] = []
  private readers = new Map<string, () => number[]>()
  private cancel: () => void

  constructor(
    private readonly rules: () => readonly RuleSummary[],
    private readonly metrics: Metrics,
    private readonly clock: Clock
  ) {
    // What was counted before now belongs to no step.
    for (const [rule, read] of this.currentReaders()) this.tracks.set(rule, { totals: read(), sums: zeros() })
    this.cancel = clock.after(STEP_MS, () => this.step())
  }

  report(rule: string | undefined): Report {
    const series = (name: FigureName, index: number): [string, number[]] => [
      name,
      this.steps.map(({ growth }) => growth.get(rule!)?.[index] ?? 0)
    ]
    return {
      replica: `${hostname()}:${process.pid}`,
      times: this.steps.map(({ time }) => time),
      step_ms: STEP_MS,
      series: rule === undefined ? {} : Object.fromEntries(FIGURES.map(series)),
      rules: Array.from(this.tracks, ([rule, { sums }]) => {
        const sum = (name: FigureName): number => sums[FIGURES.indexOf(name)]!
        return { rule, admitted: sum('admitted'), denied: sum('denied'), shadow_denied: sum('shadow_denied') }
      }).filter(({ admitted, denied, shadow_denied }) => admitted + denied + shadow_denied > 0)
    }
  }

  close(): void {
    this.cancel()
  }

  private step(): void {
    const growth = new Map<string, number[]>()
    for (const [rule, read] of this.currentReaders()) {
      if (!this.tracks.has(rule)) this.tracks.set(rule, { totals: zeros(), sums: zeros() })
      const track = this.tracks.get(rule)!
      const totals = read()
      // A figure falls to zero when a reload takes its series from the rule.
      const grown = totals.map((total, index) => Math.max(0, total - track.totals[index]!))
      track.totals = totals.map((total, index) => Math.max(total, track.totals[index]!))
      if (grown.some(Boolean)) growth.set(rule, grown)
    }
    this.addToSums(growth, 1)
    if (this.steps.push({ time: this.clock.wallNow(), growth }) > STEPS_KEPT) {
      this.addToSums(this.steps.shift()!.growth, -1)
    }
    this.cancel = this.clock.after(STEP_MS, () => this.step())
  }

  private addToSums(growth: Step['growth'], sign: 1 | -1): void {
    for (const [rule, grown] of growth) {
      const { sums } = this.tracks.get(rule)!
      grown.forEach((amount, index) => (sums[index]! += sign * amount))
    }
  }

  /** Rules of one name share their counters, whichever filter they are in. */
  private currentReaders(): Map<string, () => number[]> {
    const rules = this.rules()
    const isSame =
      rules.length === this.watched.length && rules.every((rule, at) => rule === this.watched[at])
    if (isSame) return this.readers

    const byName = new Map<string, RuleSummary[]>()
    for (const summary of rules) byName.set(summary.rule, [...(byName.get(summary.rule) ?? []), summary])
    this.watched = rules
    this.readers = new Map(Array.from(byName, ([name, all]) => [name, figureReader(this.metrics, name, all)]))
    return this.readers
  }
}
