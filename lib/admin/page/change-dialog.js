import { ask } from './api.js'
import { byId, setText } from './dom.js'
import { amount, partLabel, unitName } from './format.js'

const dialog = byId('change')
const form = byId('change-form')
const overrideFields = byId('override-fields')

const ACTIONS = {
  reset: {
    path: 'reset',
    verb: 'Reset',
    done: 'Usage reset',
    effect: ({ used, unit }) => `Clears the ${amount(used, unit)} used. Calls in flight are still charged.`
  },
  override: {
    path: 'set-override',
    verb: 'Override',
    done: 'Override set',
    effect: (budget) =>
      `Replaces the capacity of ${amount(budget.configured_capacity, budget.unit)} for a time. Zero shuts the key out.`
  },
  remove: {
    path: 'remove-override',
    verb: 'Remove override',
    done: 'Override removed',
    effect: (budget) => `The capacity goes back to ${amount(budget.configured_capacity, budget.unit)}.`
  }
}

function describeReach({ keyed_by: keyedBy, scope }, parts, rule) {
  const conditions = keyedBy.map((name) =>
    parts.get(name) === null ? `no ${partLabel(name)}` : `${partLabel(name)} "${parts.get(name)}"`
  )
  const callers = conditions.length > 0 ? `Every call with ${conditions.join(' and ')}` : 'Every caller'
  return `${callers} is affected, ${scope === 'rule' ? `in the rule "${rule}"` : 'in all rules'}.`
}

byId('change-cancel').addEventListener('click', () => dialog.close())

/** Says whom a change will reach, and makes it once confirmed. It always names the one budget. */
export function confirmChange(action, reading, { query, parts }, onDone) {
  const { path, verb, done, effect } = ACTIONS[action]
  const { capacity, expires_in: expiresIn } = form.elements
  const isShared = !reading.keyed_by.includes('subject')
  setText(byId('change-title'), `${verb}: ${reading.name}`)
  setText(byId('change-reach'), describeReach(reading, parts, query.rule), isShared ? 'caution' : '')
  setText(byId('change-effect'), effect(reading))
  setText(byId('change-confirm'), verb)
  setText(byId('change-error'), '')
  setText(byId('capacity-label'), `Capacity in ${unitName(reading.unit)}`)
  overrideFields.hidden = overrideFields.disabled = action !== 'override'
  capacity.step = reading.unit === 'usd' ? 'any' : '1'
  capacity.value = reading.capacity

  form.onsubmit = async (event) => {
    event.preventDefault()
    const fields = action === 'override' && { capacity: capacity.valueAsNumber, expires_in: expiresIn.value }
    try {
      await ask(path, { ...query, budget: reading.name, scope: reading.scope, ...fields })
      dialog.close()
      onDone(`${done} for ${reading.name}.`)
    } catch (error) {
      setText(byId('change-error'), error.message)
    }
  }
  dialog.showModal()
  if (action === 'override') capacity.select()
}
