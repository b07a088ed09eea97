// A call costs the same however many rules there are, and an open stream however long it is.
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { HOURLY, tokenLimit } from '../support/filters.js'
import { smallJson, stream } from '../support/loads.js'
import { compare, CPU, gateway, startGateway } from '../support/proxy-rig.js'

/** The calls go to all the rules in turn. */
function withRules(count, load) {
  const rules = Array.from({ length: count }, (_, n) => ({
    name: `tenant-${n}`,
    match: { headers: { 'x-tenant': `tenant-${n}` } },
    ...HOURLY
  }))
  const headers = (n) => ({ ...load.headers(n), 'x-tenant': `tenant-${n % count}` })
  return { ...gateway('limited', { filters: [tokenLimit({}, { rules })] }), load: { ...load, headers } }
}

const OPEN_STREAMS = 40

/** Measures the gateway while its streams have passed on all their text, and wait for their closing events. */
async function openStreams(lengths) {
  let answer
  const waiting = []
  const upstream = createServer((incoming, response) => {
    incoming.resume()
    response.writeHead(200, answer.headers).write(answer.text)
    waiting.push(response)
  })
  await once(upstream.listen(0, '127.0.0.1'), 'listening')
  const { port, ask, stop } = await startGateway(
    gateway('limited', { filters: [tokenLimit()] }),
    `http://127.0.0.1:${upstream.address().port}`
  )

  async function bytesInUse() {
    const { heapUsed, external } = await ask('memoryUsage')
    return heapUsed + external
  }

  async function readText({ path, headers, body }, n) {
    const options = { host: '127.0.0.1', port, path, method: 'POST', headers: headers(n) }
    const call = request(options).setHeader('content-type', 'application/json').end(body)
    const [response] = await once(call, 'response')
    let missing = answer.text.length
    await new Promise((resolve) =>
      response.on('data', ({ length }) => (missing -= length) === 0 && resolve())
    )
    return response
  }

  const setup = { tokens: {}, teardown: () => (stop(), upstream.close()) }
  for (const [side, events] of Object.entries(lengths)) {
    const load = stream({ events })
    const { headers, chunks } = load.answer
    setup.tokens[side] = load.tokens * OPEN_STREAMS
    setup[side] = async () => {
      answer = { headers, text: Buffer.concat(chunks.slice(0, -2)) }
      const tokensBefore = await ask('tokens')
      const responses = await Promise.all(Array.from({ length: OPEN_STREAMS }, (_, n) => readText(load, n)))
      const whileOpen = await bytesInUse()
      for (const response of waiting.splice(0)) response.end(Buffer.concat(chunks.slice(-2)))
      await Promise.all(responses.map((response) => once(response, 'end')))
      const value = (whileOpen - (await bytesInUse())) / OPEN_STREAMS
      return { value, tokens: (await ask('tokens')) - tokensBefore }
    }
  }
  return setup
}

export const cases = [
  {
    name: '1,000 header-matched rules',
    unit: 'µs a call',
    against: '10 rules',
    goal: { atMost: 1.1 },
    rounds: 3,
    setup() {
      const load = smallJson()
      return compare(load, { us: withRules(1000, load), peer: withRules(10, load) }, CPU)
    }
  },
  {
    name: 'an open stream after 10,000 events',
    unit: 'bytes',
    against: '500 events',
    goal: { atMost: 1.1 },
    rounds: 3,
    setup: () => openStreams({ us: 10_000, peer: 500 })
  }
]
