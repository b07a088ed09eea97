import { byId, element, setText } from './dom.js'
import { compact } from './format.js'

let items = []

export const sameRule = (a, b) => a.rule === b?.rule && a.filter === b.filter

/** Radio buttons, so that the arrow keys move through the rules. */
export function showRules(rules, chosen, onChoose) {
  const hasSeveralFilters = rules.some(({ filter }) => filter !== rules[0].filter)
  items = rules.map((rule) => {
    const radio = element('input', { type: 'radio', name: 'rule', checked: sameRule(rule, chosen) })
    radio.addEventListener('change', () => onChoose(rule))
    const admitted = element('span', { className: 'muted' })
    const denied = element('span', { className: 'error' })
    const shadow = element('small', { className: 'caution' })
    const node = element(
      'label',
      { className: 'rule' },
      radio,
      element('strong', {}, rule.rule),
      element('small', { className: 'muted', hidden: !hasSeveralFilters }, rule.filter),
      element('small', {}, admitted, denied),
      shadow
    )
    return { name: rule.rule, node, admitted, denied, shadow }
  })
  byId('rule-list').replaceChildren(...items.map(({ node }) => node))
}

export function showRuleCounts(counts) {
  const byName = new Map(counts.map((count) => [count.rule, count]))
  for (const item of items) {
    const { admitted = 0, denied = 0, shadow_denied: shadow = 0 } = byName.get(item.name) ?? {}
    setText(item.admitted, `${compact(admitted)} admitted${denied ? ', ' : ''}`)
    setText(item.denied, denied ? `${compact(denied)} denied` : '')
    setText(item.shadow, shadow ? `${compact(shadow)} would be denied` : '')
  }
}
