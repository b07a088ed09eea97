/** Decides which rule and which budgets a query means. Where that is not plain, it refuses. */
import { suggestion } from '../config/suggest.js'
import type { Rule, RuleBudget } from '../token-limit/rule.js'
import type { TokenLimit } from '../token-limit/token-limit.js'
import { partName, type Caller } from './caller.js'
import { ControlError } from './control-error.js'
import type { BudgetQuery } from './types.js'

export function findRule(filters: readonly TokenLimit[], { filter, rule }: BudgetQuery): Rule {
  const searched = filters.filter(({ source }) => filter === undefined || source.filterId === filter)
  if (filter !== undefined && searched.length === 0) {
    const known = filters.map(({ source }) => source.filterId)
    throw notFound('filter', filter, known)
  }
  const found = searched.flatMap(({ rules }) => rules.find(({ config }) => config.name === rule) ?? [])
  if (found.length === 0) {
    const known = searched.flatMap(({ rules }) => rules.map(({ config }) => config.name))
    throw notFound('rule', rule, known)
  }
  if (found.length > 1) {
    const ids = found.map(({ filter }) => JSON.stringify(filter.source.filterId)).join(', ')
    throw new ControlError(
      'PRAXIS_AMBIGUOUS',
      `Several filters have the rule "${rule}". Set "filter": ${ids}.`
    )
  }
  return found[0]!
}

/** Without a name or a scope, all of the rule's. */
export function budgetsToRead(rule: Rule, { budget: name, scope }: BudgetQuery): RuleBudget[] {
  const budgets = rule.budgets.filter((budget) => scope === undefined || budget.scope === scope)
  if (name === undefined) return budgets
  const found = budgets.filter(({ config }) => config.name === name)
  if (found.length > 0) return found
  const known = budgets.map(({ config }) => config.name)
  throw notFound('budget', name, known)
}

/** Without a name, a change reaches only budgets that belong to this rule and to this key alone. */
export function budgetsToChange(rule: Rule, query: BudgetQuery, caller: Caller): RuleBudget[] {
  const budgets = budgetsToRead(rule, query)
  if (query.budget !== undefined) {
    if (budgets.length === 1) return budgets
    const scopes = budgets.map(({ scope }) => `"${scope}"`).join(', ')
    throw new ControlError('PRAXIS_AMBIGUOUS', `Several budgets have this name. Set "scope": ${scopes}.`)
  }
  const own = budgets.filter((budget) => budget.scope === 'rule' && caller.owns(budget))
  if (own.length > 0) return own
  throw askForName('No budget belongs to this rule and this key alone', rule.budgets)
}

export function theOnly(budgets: readonly RuleBudget[]): RuleBudget {
  if (budgets.length === 1) return budgets[0]!
  throw askForName('This change is for one budget, and several fit', budgets)
}

export function withUsage(budgets: readonly RuleBudget[]): RuleBudget[] {
  const metered = budgets.filter(({ config }) => config.algorithm.kind !== 'concurrency')
  if (metered.length > 0) return metered
  throw new ControlError(
    'PRAXIS_INVALID_QUERY',
    'A concurrency budget counts open calls, so it has no usage to change. Override its capacity instead.'
  )
}

function askForName(reason: string, budgets: readonly RuleBudget[]): ControlError {
  const choices = budgets.map(({ config: { name, key } }) => {
    const sharing = key.length > 0 ? `per ${key.map(partName).join(' and ')}` : 'shared by all callers'
    return `"${name}" (${sharing})`
  })
  return new ControlError('PRAXIS_AMBIGUOUS', `${reason}. Set "budget": ${choices.join(', ')}.`)
}

const LONGEST_NAME_SHOWN = 256

function notFound(kind: string, name: string, known: string[]): ControlError {
  const shown = name.slice(0, LONGEST_NAME_SHOWN)
  return new ControlError(
    'PRAXIS_NOT_FOUND',
    `There is no ${kind} "${shown}"${suggestion(shown, known) || '.'}`
  )
}
