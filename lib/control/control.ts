import { register, type Registry } from 'prom-client'
import { budgetQuery, overrideChange, usageChange } from '../../schemas/admin.js'
import { readAmount } from '../config/budget.js'
import { toMilliseconds } from '../config/duration.js'
import type { Engine } from '../engine/engine.js'
import { asLedgerError } from '../core/store-failure.js'
import type { Account, Answer, Ledger } from '../ledger/ledger.js'
import type { Rule, RuleBudget } from '../token-limit/rule.js'
import { Caller } from './caller.js'
import { checked, ControlError, refusingFaults } from './control-error.js'
import { describeAccount, describeRule } from './describe.js'
import { budgetsToChange, budgetsToRead, findRule, theOnly, withUsage } from './selection.js'
import type {
  BudgetQuery,
  BudgetReading,
  ChangeContext,
  KeyReport,
  OverrideChange,
  RuleSummary,
  UsageChange
} from './types.js'

const LOG_TARGET = 'praxis_ai::token_rate_limit::admin'
const LONGEST_OVERRIDE = '366d'

interface Target {
  readonly rule: Rule
  readonly budget: RuleBudget
  readonly account: Account
}

interface Change {
  /** For the log: the action, and the figures asked for. */
  readonly fields: { readonly action: string } & Record<string, unknown>
  readonly context: ChangeContext | undefined
  apply(ledger: Ledger, account: Account): Answer<void>
}

/**
 * `app.praxis`: reads and changes the budgets of the token filters in service. On Valkey a change holds
 * for the whole fleet. A change resolves to the budgets that it touched, as they stand afterwards.
 *
 * @example
 * await app.praxis.setOverride({ rule: 'hourly', key: { subject: 'ada' }, capacity: 500_000, expires_in: '8h' })
 */
export class PraxisControl {
  // A private name keeps the engine, and with it the store's password, out of anything that prints this.
  readonly #engine: Engine

  constructor(engine: Engine) {
    this.#engine = engine
  }

  /** Where the plugin's metrics are. */
  get registry(): Registry {
    return this.#engine.options.registry ?? register
  }

  /** In the order in which they are tried. */
  rules(): Readonly<RuleSummary>[] {
    return this.#engine.filters.tokenLimits.flatMap(({ rules }) => rules.map(describeRule))
  }

  /** Reads every budget of a rule that the key leads to, and says what the others need. */
  async read(asked: BudgetQuery): Promise<KeyReport> {
    const query = checked(budgetQuery, asked)
    const { rule, caller } = this.#locate(query)
    const targets: Target[] = []
    const unresolved: KeyReport['unresolved'] = []
    for (const budget of budgetsToRead(rule, query)) {
      const account = caller.accountIn(budget)
      if ('missing' in account) unresolved.push(account)
      else targets.push({ rule, budget, account })
    }
    return { budgets: await Promise.all(targets.map(readTarget)), unresolved }
  }

  /** Clears settled usage. Calls in flight keep their holds and are charged when they end. */
  async reset(query: BudgetQuery, context?: ChangeContext): Promise<KeyReport> {
    return this.#change(this.#targets(checked(budgetQuery, query), withUsage), {
      fields: { action: 'reset' },
      context,
      apply: (ledger, account) => ledger.setUsage(account, 0)
    })
  }

  /** Replaces the settled usage of one budget, as if it had all been used just now. */
  async setUsage(change: UsageChange, context?: ChangeContext): Promise<KeyReport> {
    const { used, ...query } = checked(usageChange, change)
    const targets = this.#targets(query, (budgets) => [theOnly(withUsage(budgets))])
    const amount = ledgerAmount('used', used, targets[0]!)
    return this.#change(targets, {
      fields: { action: 'set_usage', used },
      context,
      apply: (ledger, account) => ledger.setUsage(account, amount)
    })
  }

  /** Gives one key another capacity in one budget, for a time. Zero shuts the key out. */
  async setOverride(change: OverrideChange, context?: ChangeContext): Promise<KeyReport> {
    const { capacity, expires_in, ...query } = checked(overrideChange, change)
    const targets = this.#targets(query, (budgets) => [theOnly(budgets)])
    const override = {
      capacity: ledgerAmount('capacity', capacity, targets[0]!),
      ttlMs: toMilliseconds(expires_in)
    }
    if (override.ttlMs > toMilliseconds(LONGEST_OVERRIDE)) {
      const message = `expires_in: got "${expires_in}"; expected at most ${LONGEST_OVERRIDE}`
      throw new ControlError('PRAXIS_INVALID_QUERY', message)
    }
    return this.#change(targets, {
      fields: { action: 'set_override', capacity, expires_in },
      context,
      apply: (ledger, account) => ledger.setOverride(account, override)
    })
  }

  async removeOverride(query: BudgetQuery, context?: ChangeContext): Promise<KeyReport> {
    return this.#change(this.#targets(checked(budgetQuery, query)), {
      fields: { action: 'remove_override' },
      context,
      apply: (ledger, account) => ledger.setOverride(account, undefined)
    })
  }

  #locate(query: BudgetQuery): { rule: Rule; caller: Caller } {
    const rule = findRule(this.#engine.filters.tokenLimits, query)
    return { rule, caller: new Caller(query.key) }
  }

  /** All are found before any is changed. */
  #targets(query: BudgetQuery, narrow = (budgets: RuleBudget[]) => budgets): Target[] {
    const { rule, caller } = this.#locate(query)
    return narrow(budgetsToChange(rule, query, caller)).map((budget) => {
      const account = caller.accountIn(budget)
      if ('missing' in account) throw new ControlError('PRAXIS_INCOMPLETE_KEY', account.message)
      return { rule, budget, account }
    })
  }

  async #change(targets: Target[], change: Change): Promise<KeyReport> {
    const budgets = await Promise.all(targets.map((target) => this.#changeOne(target, change)))
    return { budgets, unresolved: [] }
  }

  async #changeOne(target: Target, change: Change): Promise<BudgetReading> {
    const { log } = this.#engine.options
    const { source } = target.rule.filter
    const { name, scope, unit, key_id, used, capacity } = await readTarget(target)
    const record = {
      target: LOG_TARGET,
      ...change.fields,
      filter: source.filterId,
      rule: target.rule.config.name,
      budget: name,
      scope,
      unit,
      key_id,
      before: { used, capacity },
      context: change.context
    }
    try {
      await change.apply(source.ledger, target.account)
    } catch (error) {
      log.error({ ...record, error: asLedgerError(error).fault }, 'the store did not confirm a budget change')
      throw error
    }
    log.warn(record, 'budget changed')
    return readTarget(target)
  }
}

async function readTarget({ rule, budget, account }: Target): Promise<BudgetReading> {
  return describeAccount(budget, account, await rule.filter.source.ledger.read(account))
}

function ledgerAmount(field: string, amount: number, { budget }: Target): number {
  return amount === 0 ? 0 : refusingFaults((place) => readAmount(amount, budget.config.unit, place.at(field)))
}

declare module 'fastify' {
  interface FastifyInstance {
    readonly praxis: PraxisControl
  }
}
