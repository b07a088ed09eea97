import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import t from 'tap'
import { COUNTERS, GAUGES } from '../../lib/telemetry/metric-definitions.js'
import { backend } from '../../schemas/backend.js'
import { budget, budgetFields, level } from '../../schemas/budget.js'
import { rateLimit, tokenRateLimit } from '../../schemas/filters.js'
import { key } from '../../schemas/key.js'
import { pluginOptions, routeConfig } from '../../schemas/options.js'
import { byTokenType, estimation, match, rule } from '../../schemas/rule.js'
import { ROOT } from '../support/programs.js'

const METRICS = [...Object.values(COUNTERS), ...Object.values(GAUGES)]
const read = (page) => readFileSync(join(ROOT, page), 'utf8')

function tableRows(text) {
  const rows = text.split('\n').filter((line) => line.startsWith('| `'))
  return rows.map((row) =>
    row
      .split('|')
      .slice(1)
      .map((cell) => cell.replaceAll('`', '').trim())
  )
}

/** Each section's schema, and the fields that it leaves to another section. */
const SECTIONS = {
  'Plugin options': [pluginOptions, ['prefix', 'logLevel', 'logSerializers']],
  'Route config': [routeConfig.anyOf[1]],
  rate_limit: [rateLimit],
  token_rate_limit: [tokenRateLimit],
  'A rule': [rule, Object.keys(budgetFields)],
  'A budget': [budget],
  'A hierarchy level': [level, Object.keys(budgetFields)],
  'A key': [key.anyOf[2]],
  match: [match],
  estimation: [estimation],
  'Token types': [byTokenType],
  'A tier': [rule.properties.tiers.items],
  over_quota: [rule.properties.over_quota],
  clamp_max_tokens: [rule.properties.clamp_max_tokens],
  usage_records: [tokenRateLimit.properties.usage_records],
  backend: [backend],
  sentinel: [backend.properties.sentinel]
}

t.test('the configuration reference has the fields, defaults and choices of the schemas', async (t) => {
  const sections = read('docs/configuration.md').split(/^#+ /m)
  for (const [title, [schema, elsewhere = []]] of Object.entries(SECTIONS)) {
    const text = sections.find((section) => section.replaceAll('`', '').startsWith(`${title}\n`))
    const fields = Object.entries(schema.properties).filter(([name]) => !elsewhere.includes(name))
    t.strictSame(
      Object.fromEntries(tableRows(text).map(([name, written]) => [name, written])),
      Object.fromEntries(
        fields.map(([name, field]) => [
          name,
          schema.required?.includes(name) ? 'required' : String(field.default ?? '')
        ])
      ),
      title
    )
    const choices = fields.flatMap(([, field]) => field.enum ?? field.items?.enum ?? [])
    t.same(
      choices.filter((choice) => !text.includes(`\`${choice}\``)),
      []
    )
  }
})

t.test('the observability page has every metric with its labels', async (t) => {
  const rows = tableRows(read('docs/observability.md')).filter(([name]) => name.startsWith('praxis_'))
  t.strictSame(
    Object.fromEntries(rows.map(([name, labels]) => [name, labels])),
    Object.fromEntries(METRICS.map(({ name, labels }) => [name, labels.join(', ')]))
  )
})

t.test('the dashboard and alerts name only metrics that exist', async (t) => {
  const names = METRICS.map(({ name }) => name)
  const used = ['dashboard.json', 'alerts.yml'].flatMap((file) =>
    read(`examples/observability/${file}`).match(/praxis_\w+/g)
  )
  t.ok(used.length > 0)
  t.same(
    used.filter((name) => !names.includes(name)),
    []
  )
})

t.test('every link leads to a file, and to a heading in it', async (t) => {
  const docs = readdirSync(join(ROOT, 'docs'), { recursive: true }).filter((file) => file.endsWith('.md'))
  const anchorsOf = (page) =>
    read(page)
      .match(/(?<=^#+ ).*/gm)
      .map((heading) =>
        heading
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-')
      )
  for (const page of ['README.md', 'CONTRIBUTING.md', ...docs.map((file) => `docs/${file}`)]) {
    const broken = (read(page).match(/(?<=\]\()(?!https:)[^)]+/g) ?? []).filter((link) => {
      const [file, anchor] = link.split('#')
      const target = file ? join(dirname(page), file) : page
      return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor))
    })
    t.same(broken, [], page)
  }
})
