// npm start [-- --traffic], where --traffic is for the mock model only
// Serves examples/gateway.yml on loopback, in front of a mock model or, with UPSTREAM_URL, a real provider.
import { randomBytes } from 'node:crypto'
import { parseArgs } from 'node:util'
import { startGateway } from 'fastify-praxis-rate-limit/gateway'
import { startDemoTraffic } from './demo-traffic.js'
import { startMockModel } from './mock-model.js'

const { PORT, ADMIN_PORT, UPSTREAM_URL, UPSTREAM_API_KEY } = process.env
const secret = () => randomBytes(12).toString('hex')

/** One short line for each decision. Under --traffic there would be too many to read. */
function printRecord(line) {
  const { level, msg, phase, rule, result, estimate, actual, refund, overage } = JSON.parse(line)
  if (phase === 'admission') console.log(`${rule}: ${result}, estimate ${estimate} tokens`)
  else if (phase === 'reconciliation')
    console.log(`${rule}: used ${actual}, refund ${refund}, overage ${overage}`)
  else if (level >= 40) console.log(msg)
}

async function main() {
  const { traffic } = parseArgs({ options: { traffic: { type: 'boolean' } } }).values
  if (traffic && UPSTREAM_URL)
    throw new Error(
      '--traffic calls until it is stopped, and a provider bills each call. Unset UPSTREAM_URL.'
    )
  const model = UPSTREAM_URL ? undefined : await startMockModel()
  // Keys that spend real money must not be guessable.
  const keyFor = (name) => (model ? `${name}-key` : `${name}-${secret()}`)
  const env = {
    // The route adds /v1, which an SDK's base URL has too.
    UPSTREAM_URL: model?.url ?? UPSTREAM_URL.replace(/\/v1\/?$/, ''),
    UPSTREAM_API_KEY: model ? 'mock' : (UPSTREAM_API_KEY ?? ''),
    NEWCOMER_KEY: keyFor('demo'),
    SEARCH_TEAM_KEY: keyFor('search'),
    SUPPORT_TEAM_KEY: keyFor('support')
  }
  const adminToken = secret()
  const {
    urls: [url],
    adminUrl,
    stop
  } = await startGateway(`${import.meta.dirname}/gateway.yml`, {
    env,
    adminToken,
    port: PORT ? Number(PORT) : undefined,
    adminPort: ADMIN_PORT ? Number(ADMIN_PORT) : undefined,
    drainTimeoutMs: 2000,
    logger: { level: traffic ? 'warn' : 'info', stream: { write: printRecord } }
  })
  const stopTraffic = traffic
    ? startDemoTraffic({ url, keys: [env.SEARCH_TEAM_KEY, env.SUPPORT_TEAM_KEY] })
    : undefined

  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, async () => {
      await stopTraffic?.()
      await stop()
      await model?.close()
    })
  }

  const body = { model: 'gpt-4o-mini', max_tokens: 32, messages: [{ role: 'user', content: 'Hello' }] }
  console.log(`
Gateway     ${url} (examples/gateway.yml, in front of ${model ? 'a mock model' : 'UPSTREAM_URL'})
Admin page  ${adminUrl}/#token=${adminToken}
Metrics     ${adminUrl}/metrics

This key has 150 tokens a minute. Repeat the call: x-ratelimit-remaining-tokens falls, and then comes a 429.

curl -i ${url}/v1/chat/completions -H 'authorization: Bearer ${env.NEWCOMER_KEY}' -H 'content-type: application/json' -d '${JSON.stringify(body)}'
`)
  if (traffic) console.log('Two other consumers are calling; watch them on the admin page.')
}

await main().catch((error) => {
  console.error(
    error.code === 'EADDRINUSE'
      ? `Port ${error.port} is taken. Set PORT and ADMIN_PORT; 0 takes any.`
      : error.message
  )
  process.exit(1)
})
