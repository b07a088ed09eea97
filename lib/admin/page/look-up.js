import { ask } from './api.js'
import { createBudgetRow } from './budget-row.js'
import { confirmChange } from './change-dialog.js'
import { byId, element, setText } from './dom.js'
import { partLabel } from './format.js'

const SCOPES = {
  valkey: 'The whole fleet, from Valkey. Changes hold on every replica.',
  memory: 'This replica only, from its memory. Changes hold here until it restarts.'
}

let rule
let fields = []
let rows = []
/** What the rows show. Changes go to this key, whatever has been typed since. */
let shown
let latestRead

function createField({ name, optional }, typed = '') {
  const input = element('input', {
    value: typed,
    autocomplete: 'off',
    autocapitalize: 'off',
    spellcheck: false
  })
  const absent = element('input', { type: 'checkbox', ariaLabel: `Calls without ${partLabel(name)}` })
  absent.addEventListener('change', () => (input.disabled = absent.checked))
  const label = element('label', {}, element('span', { className: 'part-name' }, partLabel(name)), input)
  const node = element('div', { className: 'key-part' }, label)
  if (optional) node.append(element('label', { className: 'absent muted' }, absent, 'none'))
  return { name, node, input, value: () => (absent.checked ? null : input.value.trim()) }
}

/** Puts `attributes.team` at `key.attributes.team`. */
function toKey(parts) {
  const key = {}
  for (const [path, value] of parts) {
    const [, group, name] = /^(\w+)\.(.*)$/s.exec(path) ?? []
    if (group) key[group] = { ...key[group], [name]: value }
    else key[path] = value
  }
  return key
}

function lookUp() {
  const parts = new Map(fields.map(({ name, value }) => [name, value()]).filter(([, value]) => value !== ''))
  shown = { parts, query: { filter: rule.filter, rule: rule.rule, key: toKey(parts) } }
  setText(byId('look-up-done'), '')
  rows = rule.budgets.map((budget) => createBudgetRow(budget, change))
  byId('budgets').replaceChildren(...rows.map(({ node }) => node))
  return refreshBudgets()
}

function change(action, reading) {
  confirmChange(action, reading, shown, (message) => {
    setText(byId('look-up-done'), message)
    return refreshBudgets()
  })
}

export async function refreshBudgets() {
  const read = (latestRead = ask('read', shown.query).catch((error) => ({ error })))
  const { budgets, unresolved, error } = await read
  if (read !== latestRead) return
  setText(byId('look-up-error'), error ? `The budgets could not be read. ${error.message}` : '')
  if (error) return
  for (const row of rows) {
    const isOurs = ({ name, scope }) => name === row.name && scope === row.scope
    row.show(budgets.find(isOurs), unresolved.find(isOurs))
  }
}

/** What was typed carries over, so that one key can be followed from rule to rule. */
export function showLookUp(chosen) {
  rule = chosen
  const typed = new Map(fields.map(({ name, input }) => [name, input.value]))
  fields = rule.key_parts.map((part) => createField(part, typed.get(part.name)))
  byId('key-parts').replaceChildren(...fields.map(({ node }) => node))
  setText(byId('budgets-scope'), SCOPES[rule.backend])
  return lookUp()
}

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault()
  lookUp()
})
