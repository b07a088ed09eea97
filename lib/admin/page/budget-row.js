import { element, setText } from './dom.js'
import { amount, figure, fromNow, partLabel, unitName } from './format.js'

const LOW_SHARE = 0.1

function describe({ capacity, unit, renewal, keyed_by: keyedBy, scope }) {
  const size =
    typeof capacity === 'number' ? amount(capacity, unit) : `Set by ${capacity.by}: ${unitName(unit)}`
  const owner = keyedBy.length > 0 ? `Per ${keyedBy.map(partLabel).join(' and ')}` : 'Shared by all callers'
  return [`${size} ${renewal}`, owner + (scope === 'rule' ? '' : ', across all rules')]
}

/** One budget of the rule. It is updated in place, so that the focus stays where it is. */
export function createBudgetRow(budget, onAction) {
  const { name, scope, unit } = budget
  let reading

  const button = (text, action) => {
    const made = element('button', { type: 'button', ariaLabel: `${text} ${name}` }, text)
    made.addEventListener('click', () => onAction(action, reading))
    return made
  }
  const [left, spent, reset, overrideText] = ['strong', 'span', 'p', 'span'].map((tag) => element(tag))
  const fills = ['used', 'held'].map((className) => element('span', { className }))
  const bar = element('div', { role: 'meter', ariaLabel: `${name} in use` }, ...fills)
  const override = element('p', { className: 'override' }, overrideText, button('Remove override', 'remove'))
  const figures = element('div', { className: 'heading figures' }, left, spent)
  const gauge = element('div', { hidden: true }, figures, bar, reset, override)
  const hint = element('p', { className: 'muted' }, 'Look up a key to see where it stands.')
  const overrideButton = button('Override', 'override')
  const buttons = budget.algorithm === 'concurrency' ? [] : [button('Reset', 'reset')]
  const actions = element('div', { className: 'actions', hidden: true }, ...buttons, overrideButton)
  const about = describe(budget).map((line) => element('p', { className: 'muted' }, line))
  const node = element(
    'div',
    { className: 'budget', role: 'group', ariaLabel: name },
    element('div', {}, element('h4', {}, name), ...about),
    element('div', {}, gauge, hint),
    actions
  )

  function showReading({ capacity, used, held, remaining, resets_in_ms: resetsInMs }) {
    const tone = remaining <= 0 ? 'error' : remaining < capacity * LOW_SHARE ? 'caution' : ''
    const standing = remaining < 0 ? 'over' : 'left'
    setText(left, `${amount(Math.abs(remaining), unit)} ${standing}`, tone)
    setText(
      spent,
      `${figure(used, unit)} used, ${figure(held, unit)} held, of ${figure(capacity, unit)}`,
      'muted'
    )

    const full = Math.max(capacity, used + held) || 1
    bar.className = `bar ${tone || 'roomy'}`
    bar.ariaValueNow = Math.round((100 * (used + held)) / full)
    ;[used, held].forEach((part, index) => (fills[index].style.width = `${(100 * part) / full}%`))
    const isUnused = used + held === 0 && budget.algorithm !== 'concurrency'
    const unused = isUnused ? 'No usage. A misspelt key looks the same.' : ''
    setText(reset, resetsInMs > 0 ? `Whole again ${fromNow(resetsInMs)}` : unused, 'muted')
  }

  function showOverride({ override: active, configured_capacity: configured }) {
    if (!active && override.contains(document.activeElement)) overrideButton.focus()
    override.hidden = !active
    if (active)
      setText(
        overrideText,
        `Overridden: back to ${figure(configured, unit)} ${fromNow(active.expires_in_ms)}`
      )
  }

  /** Takes a reading, or else the reason why there is none. */
  function show(latest, unresolved) {
    reading = latest
    gauge.hidden = actions.hidden = !reading
    hint.hidden = !!reading
    if (reading) {
      showReading(reading)
      showOverride(reading)
    } else if (unresolved) {
      const missing = unresolved.missing.map(partLabel).join(' and ')
      setText(hint, missing ? `Fill in ${missing} to see this budget.` : unresolved.message)
    }
  }

  return { name, scope, node, show }
}
