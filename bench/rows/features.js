// What each feature costs: the CPU of a whole proxied call, with it and without.
import { brotliCompressSync, gzipSync } from 'node:zlib'
import { HOURLY, tokenLimit } from '../support/filters.js'
import { smallJson, stream } from '../support/loads.js'
import { compare, CPU, gateway } from '../support/proxy-rig.js'

const limited = (filter, options) => gateway('limited', { filters: [filter], ...options })

const withRule = (rule) => () => limited(tokenLimit(rule))

const withAnswerIn = (coding, compress) => (load) => {
  const { headers, chunks } = load.answer
  const answer = { headers: { ...headers, 'content-encoding': coding }, chunks: [compress(chunks[0])] }
  return { ...limited(tokenLimit()), load: { ...load, answer } }
}

const FEATURES = {
  'gzip response': withAnswerIn('gzip', gzipSync),
  'br response': withAnswerIn('br', brotliCompressSync),
  'gzip request': (load) => {
    const headers = (n) => ({ ...load.headers(n), 'content-encoding': 'gzip' })
    return { ...limited(tokenLimit()), load: { ...load, headers, body: gzipSync(load.body) } }
  },
  CEL: withRule({ match: { cel: 'model.startsWith("gpt-") && headers["accept"] == "application/json"' } }),
  'money, at list prices': withRule({ unit: 'usd', capacity: 1_000_000 }),
  'hierarchy of three': () => {
    const hierarchy = [
      { level: 'org', identity: { attribute: 'org' }, ...HOURLY },
      { level: 'team', identity: { attribute: 'team' }, ...HOURLY },
      { level: 'user', identity: 'authenticated_subject', ...HOURLY }
    ]
    return limited(tokenLimit({}, { hierarchy }), { attributes: { org: 'acme', team: 'search' } })
  },
  'max_wait, with room': withRule({ max_wait: '2s' }),
  adaptive: withRule({ estimation: { strategy: 'adaptive' } }),
  'clamping, with a cap written in': (load) => {
    const body = Buffer.from(JSON.stringify({ ...JSON.parse(load.body), max_tokens: undefined }))
    return { ...limited(tokenLimit({ clamp_max_tokens: {} })), load: { ...load, body } }
  },
  'tracing on': () => limited(tokenLimit(), { traces: true })
}

function costOf(name, makeLoad, feature, without = limited(tokenLimit())) {
  return {
    name,
    unit: 'µs a call',
    against: 'the same without',
    rounds: 3,
    setup() {
      const load = makeLoad()
      return compare(load, { us: feature(load), peer: without }, CPU, { slices: 2 })
    }
  }
}

export const cases = [
  ...Object.entries(FEATURES).map(([name, feature]) => costOf(name, smallJson, feature)),
  // Fastify's own request logs are on for both.
  costOf(
    'accounting logs on',
    smallJson,
    () => limited(tokenLimit(), { logs: true }),
    limited(tokenLimit({}, { log_level: 'warn' }), { logs: true })
  ),
  costOf('usage event asked for and hidden, 500 events', stream, () => ({
    ...limited(tokenLimit()),
    load: stream({ asksForUsage: false })
  }))
]
