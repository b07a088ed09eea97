// Checks the metrics, alert rules and dashboard with promtool and a real Prometheus, both from PATH.
import { readFileSync } from 'node:fs'
import t from 'tap'
import { ROOT, shell, startProgram } from '../support/programs.js'
import { until } from '../support/proxy.js'
import { freePort } from '../support/valkey.js'

const FOLDER = `${ROOT}examples/observability`

const demo = startProgram(t, process.execPath, ['examples/demo.js', '--traffic'], {
  env: { PORT: 0, ADMIN_PORT: 0 }
})
const [metricsUrl, target] = await demo.printed(/http:\/\/(\S+)\/metrics/)

t.test('promtool accepts the metrics and the alert rules', async (t) => {
  await until(async () => /^praxis_trl_budget_remaining/m.test(await (await fetch(metricsUrl)).text()))
  await t.resolves(shell(`curl -sf ${metricsUrl} | promtool check metrics`))
  t.match(
    await shell(`promtool check rules --lint-fatal ${FOLDER}/alerts.yml`),
    /SUCCESS: [1-9]\d* rules found/
  )
})

t.test('every dashboard query returns data from a Prometheus that scrapes the demo', async (t) => {
  const config = {
    scrape_configs: [{ job_name: 'demo', scrape_interval: '1s', static_configs: [{ targets: [target] }] }]
  }
  const address = `127.0.0.1:${await freePort()}`
  const folder = t.testdir({ 'prometheus.yml': JSON.stringify(config) })
  startProgram(
    t,
    'prometheus',
    ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`],
    { cwd: folder }
  )

  const { panels } = JSON.parse(readFileSync(`${FOLDER}/dashboard.json`, 'utf8'))
  for (const { expr } of panels.flatMap(({ targets }) => targets)) {
    const query = new URLSearchParams({
      query: expr.replaceAll('$rule', '.*').replaceAll('$__rate_interval', '1m')
    })
    const hasData = async () => {
      const answer = await fetch(`http://${address}/api/v1/query?${query}`)
        .then((response) => response.json())
        .catch(() => {})
      return answer?.data?.result.length > 0
    }
    await t.resolves(until(hasData, 60_000), expr)
  }
})
