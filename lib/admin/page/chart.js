import { element, setText } from './dom.js'
import { clockTime, compact, whole } from './format.js'
import uPlot from './uPlot.esm.js'

const HEIGHT = 140
const SHORTEST_SPAN_S = 30
const FONT = '11px system-ui, sans-serif'
const CURSOR_STEPS = { ArrowLeft: -1, ArrowRight: 1 }

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)

const faded = (name, percent) => `color-mix(in srgb, ${colour(name)} ${percent}%, ${colour('card')})`

function plotOptions({ lines, stacked }, onCursor) {
  const axis = { stroke: () => colour('muted'), font: FONT, ticks: { show: false } }
  return {
    width: 0,
    height: HEIGHT,
    padding: [10, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx)] },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - SHORTEST_SPAN_S), last] },
      y: { range: (_, __, most) => [0, most * 1.1 || 1] }
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 90,
        grid: { show: false },
        values: ({ scales }, ticks) => ticks.map((at) => (nearEdge(scales.x, at) ? '' : clockTime(at * 1000)))
      },
      {
        ...axis,
        size: 40,
        space: 28,
        grid: { stroke: () => colour('line'), width: 1 },
        values: (_, ticks) => ticks.map(compact)
      }
    ],
    series: [
      {},
      // The top of a stack, or the least important line, is drawn first and the others over it.
      ...lines.toReversed().map(({ hue, dash }) => ({
        stroke: () => colour(hue),
        fill: stacked ? () => faded(hue, 30) : undefined,
        width: 1.5,
        dash,
        points: { show: false }
      }))
    ]
  }
}

/** A label there would be cut off, or touch the other axis. */
const nearEdge = ({ min, max }, at) => Math.min(at - min, max - at) < (max - min) * 0.06

/** Rates per second, with a legend that gives the sums, or the step under the cursor, as text. */
export function createChart(definition) {
  const { title, lines, stacked } = definition
  const period = element('span', { className: 'muted' })
  const idle = element('p', { className: 'idle muted' })
  const area = element('div', { className: 'plot', tabIndex: 0, role: 'img' })
  area.ariaLabel = `${title}. The arrow keys show each step in the legend.`
  const entries = lines.map(({ label, hue }) => {
    const entry = element('div', {}, element('dt', {}, label), element('dd'))
    entry.style.setProperty('--swatch', `var(--${hue})`)
    return entry
  })
  const caption = element('figcaption', { className: 'heading' }, element('h4', {}, title), period)
  const node = element(
    'figure',
    { className: 'chart card' },
    caption,
    area,
    idle,
    element('dl', {}, ...entries)
  )

  let activity = { times: [], series: {} }
  const countsOf = ({ name }) => activity.series[name] ?? []

  function showLegend(step) {
    const time = activity.times[step]
    const counts = lines.map((line) =>
      time ? countsOf(line)[step] : countsOf(line).reduce((a, b) => a + b, 0)
    )
    entries.forEach((entry, index) => setText(entry.lastChild, whole(counts[index])))
    setText(period, time ? `${activity.step_ms / 1000} s to ${clockTime(time)}` : 'per second')
  }

  const plot = new uPlot(plotOptions(definition, showLegend), [[], ...lines.map(() => [])], area)
  new ResizeObserver(() => plot.setSize({ width: area.clientWidth, height: HEIGHT })).observe(area)
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot.redraw(true, true))
  area.addEventListener('blur', () => plot.setCursor({ left: -1, top: -1 }))
  area.addEventListener('keydown', ({ key }) => {
    const { times } = activity
    const time = times[(plot.cursor.idx ?? times.length) + CURSOR_STEPS[key]]
    if (time) plot.setCursor({ left: Math.max(0, plot.valToPos(time / 1000, 'x')), top: 1 })
  })

  function update(latest, rule) {
    activity = latest
    const isBusy = lines.map((line) => countsOf(line).some(Boolean))
    let below = []
    const rates = lines.map((line, index) => {
      const tops = countsOf(line).map((count, step) => (count * 1000) / activity.step_ms + (below[step] ?? 0))
      if (stacked) below = tops
      return isBusy[index] ? tops : tops.map(() => null)
    })
    plot.setData([activity.times.map((time) => time / 1000), ...rates.toReversed()])
    lines.forEach(({ appliesTo }, index) => (entries[index].hidden = appliesTo?.(rule) === false))
    area.classList.toggle('blank', !isBusy.includes(true))
    setText(idle, isBusy.includes(true) ? '' : definition.idle(rule))
    showLegend(plot.cursor.idx)
  }

  return { node, update }
}
