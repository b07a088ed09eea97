import type { LogLevel } from '../config/token-limit.js'
import type { Logger } from '../logger.js'
import type { LedgerFault } from '../ledger/ledger.js'

const target = 'praxis_ai::token_rate_limit::accounting'
const MESSAGE = 'token rate limit accounting'

/** The records of one rule. They hold names from the configuration and counts, never anything a caller chose. */
export class AccountingLog {
  /** The level of admissions and settlements, unless they are off. */
  private readonly routine: 'trace' | 'debug' | 'info' | undefined
  private readonly warns: boolean

  constructor(
    private readonly labels: { readonly rule: string; readonly algorithm: string; readonly backend: string },
    level: LogLevel
  ) {
    this.routine = level === 'trace' || level === 'debug' || level === 'info' ? level : undefined
    this.warns = level !== 'error' && level !== 'silent'
  }

  admission(
    log: Logger,
    result: string,
    outcome: string,
    estimate: number | undefined,
    level?: string
  ): void {
    if (!this.routine) return
    const { rule, algorithm, backend } = this.labels
    const fields = { target, phase: 'admission', rule, algorithm, backend, result, outcome, estimate }
    // pino writes its own `level`, and a second one would hide it from JSON parsers.
    log[this.routine](level === undefined ? fields : { ...fields, hierarchy_level: level }, MESSAGE)
  }

  reconciliation(log: Logger, estimate: number, actual: number): void {
    if (!this.routine) return
    const { rule, algorithm, backend } = this.labels
    const refund = Math.max(0, estimate - actual)
    const overage = Math.max(0, actual - estimate)
    log[this.routine](
      {
        target,
        phase: 'reconciliation',
        rule,
        algorithm,
        backend,
        result: 'applied',
        actual,
        refund,
        overage
      },
      MESSAGE
    )
  }

  failure(log: Logger, phase: string, error: LedgerFault): void {
    if (this.warns) log.warn({ target, phase, ...this.labels, result: 'failed', error }, MESSAGE)
  }

  failedOpen(log: Logger, outcome: string, error: LedgerFault, estimate: number): void {
    if (!this.warns) return
    log.warn(
      { target, phase: 'admission', ...this.labels, result: outcome, outcome, error, estimate },
      MESSAGE
    )
  }
}
