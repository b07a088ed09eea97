import { createChart } from './chart.js'
import { byId, setText } from './dom.js'
import { span } from './format.js'

const hasHierarchy = ({ budgets }) => budgets.some(({ scope }) => scope === 'level')

const NO_WAIVERS = {
  hard: 'This rule is enforced, so it has no shadow denials.',
  shadow: 'This rule would have denied nothing.',
  soft: 'No call went over this soft quota.'
}

const charts = [
  {
    title: 'Tokens by type',
    stacked: true,
    idle: () => 'No call has used tokens here lately.',
    lines: [
      { name: 'input', label: 'Input', hue: 'blue' },
      { name: 'cached_input', label: 'Cached', hue: 'teal' },
      { name: 'cache_write', label: 'Cache write', hue: 'amber' },
      { name: 'output', label: 'Output', hue: 'green' },
      { name: 'reasoning', label: 'Reasoning', hue: 'violet' }
    ]
  },
  {
    title: 'Admitted and denied',
    idle: () => 'No request has reached this rule lately.',
    lines: [
      { name: 'denied', label: 'Denied', hue: 'red', dash: [5, 3] },
      { name: 'admitted', label: 'Admitted', hue: 'green' },
      {
        name: 'hierarchy_denied',
        label: 'Denied by the hierarchy, in any rule',
        hue: 'amber',
        dash: [2, 3],
        appliesTo: hasHierarchy
      }
    ]
  },
  {
    title: 'Estimate against actual',
    idle: () => 'No call has settled here lately.',
    lines: [
      { name: 'actual', label: 'Charged', hue: 'blue' },
      { name: 'estimated', label: 'Estimated', hue: 'muted', dash: [5, 3] }
    ]
  },
  {
    title: 'Shadow denials',
    idle: ({ enforcement }) => NO_WAIVERS[enforcement],
    lines: [
      { name: 'shadow_denied', label: 'Would have been denied', hue: 'violet' },
      {
        name: 'soft_over_quota',
        label: 'Over a soft quota',
        hue: 'amber',
        appliesTo: ({ enforcement }) => enforcement === 'soft'
      }
    ]
  }
].map(createChart)

byId('charts').append(...charts.map(({ node }) => node))

export function showTraffic(activity, rule) {
  const { replica, times, step_ms: stepMs } = activity
  const period = times.length > 0 ? `, with totals for the last ${span(times.length * stepMs)}` : ''
  setText(byId('traffic-scope'), `This replica only (${replica})${period}`)
  for (const chart of charts) chart.update(activity, rule)
}
