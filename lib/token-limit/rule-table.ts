import type { Expression, ExpressionInput } from '../config/cel.js'
import { comparablePath, type MatchConfig } from '../config/match.js'
import type { RuleConfig } from '../config/rule.js'
import type { CallFacts } from '../core/call.js'
import { compileGlobs } from './glob.js'

/** Why a condition could be found neither true nor false. */
export type Undecided = 'expression_failed' | 'model_missing' | 'model_unreadable'

type Condition = (call: CallFacts) => boolean | Undecided

interface Entry<Rule> {
  readonly rule: Rule
  readonly position: number
  readonly conditions: readonly Condition[]
}

/** Finds the first rule that matches. Rules are indexed by a header, so a thousand cost what ten do. */
export class RuleTable<Rule extends { readonly config: RuleConfig }> {
  private readonly unindexed: Entry<Rule>[] = []
  private readonly byHeader = new Map<string, Map<string, Entry<Rule>[]>>()

  constructor(rules: readonly Rule[]) {
    const uses = new Map<string, number>()
    for (const pair of rules.flatMap(({ config }) => config.match.headers)) {
      uses.set(pair.join(':'), (uses.get(pair.join(':')) ?? 0) + 1)
    }
    rules.forEach((rule, position) => {
      const { match } = rule.config
      const [rarest, ...headers] = match.headers.toSorted(
        (a, b) => uses.get(a.join(':'))! - uses.get(b.join(':'))!
      )
      const entries = rarest ? this.entriesFor(...rarest) : this.unindexed
      entries.push({ rule, position, conditions: compileConditions({ ...match, headers }) })
    })
  }

  /**
   * A rule that cannot be decided is passed over, but then no match is not "unlimited". An unreadable
   * model stops the search, or a malformed body would be a way into a more generous rule.
   */
  find(call: CallFacts): Rule | Undecided | undefined {
    let found: Rule | Undecided | undefined
    let foundAt = Infinity
    for (const entries of this.candidates(call)) {
      for (const { rule, position, conditions } of entries) {
        if (position > foundAt) break
        const verdict = evaluate(conditions, call)
        if (verdict === false || (verdict !== true && rule.config.enforcement === 'shadow')) continue
        if (verdict === 'expression_failed' || verdict === 'model_missing') found ??= verdict
        else {
          found = verdict === true ? rule : verdict
          foundAt = position
        }
      }
    }
    return found
  }

  private candidates(call: CallFacts): Entry<Rule>[][] {
    const lists = [this.unindexed]
    for (const [name, byValue] of this.byHeader) {
      const value = call.firstHeader(name)
      const entries = value === undefined ? undefined : byValue.get(value)
      if (entries) lists.push(entries)
    }
    return lists
  }

  private entriesFor(name: string, value: string): Entry<Rule>[] {
    if (!this.byHeader.has(name)) this.byHeader.set(name, new Map())
    const byValue = this.byHeader.get(name)!
    if (!byValue.has(value)) byValue.set(value, [])
    return byValue.get(value)!
  }
}

function evaluate(conditions: readonly Condition[], call: CallFacts): boolean | Undecided {
  for (const condition of conditions) {
    const verdict = condition(call)
    if (verdict !== true) return verdict
  }
  return true
}

/** Those that can be undecided come last, so that they only count where the rest hold. */
function compileConditions({
  headers,
  attributes,
  methods,
  paths,
  models,
  expression
}: MatchConfig): Condition[] {
  const conditions: Condition[] = headers.map(
    ([name, value]) =>
      (call) =>
        call.firstHeader(name) === value
  )
  for (const [name, values] of attributes) {
    conditions.push(({ identity }) => {
      const held = identity.attributes[name] ?? []
      return typeof held === 'string' ? values.includes(held) : held.some((value) => values.includes(value))
    })
  }
  if (methods) conditions.push(({ method }) => methods.includes(method))
  if (paths) {
    const matches = compileGlobs(paths)
    conditions.push(({ path }) => matches(comparablePath(path)))
  }
  if (models) {
    const matches = compileGlobs(models)
    conditions.push(
      (call) => modelProblem(call) ?? (call.model !== undefined && matches(call.model.toLowerCase()))
    )
  }
  if (expression) conditions.push((call) => evaluateExpression(expression, call))
  return conditions
}

function modelProblem(call: CallFacts): Undecided | undefined {
  if (call.hidesModel) return 'model_unreadable'
  return call.model === undefined && call.runsModel ? 'model_missing' : undefined
}

/** A class, because a getter in an object literal would keep each call alive until a full garbage collection. */
class Variables implements ExpressionInput {
  readonly method: string
  readonly path: string
  readonly model: string
  readonly subject: string
  readonly #call: CallFacts

  constructor(call: CallFacts) {
    this.#call = call
    this.method = call.method
    this.path = comparablePath(call.path)
    this.model = call.model?.toLowerCase() ?? ''
    this.subject = call.identity.subject ?? ''
  }

  get attributes(): ExpressionInput['attributes'] {
    return new Map(Object.entries(this.#call.identity.attributes))
  }

  get headers(): ExpressionInput['headers'] {
    const call = this.#call
    return new Map(Object.keys(call.headers).map((name) => [name, call.firstHeader(name) ?? '']))
  }
}

function evaluateExpression(expression: Expression, call: CallFacts): boolean | Undecided {
  const problem = expression.readsModel ? modelProblem(call) : undefined
  if (problem === 'model_unreadable') return problem
  try {
    const result = expression.evaluate(new Variables(call))
    return typeof result === 'boolean' ? result || (problem ?? false) : 'expression_failed'
  } catch {
    // The error is not logged: its text may quote a header or an identity.
    return 'expression_failed'
  }
}
