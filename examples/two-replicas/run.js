// Starts two replicas in front of a stand-in model, and spends one user's budget through both.
//
//   VALKEY_URL=redis://127.0.0.1:6379 node examples/two-replicas/run.js
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'
import Fastify from 'fastify'

const model = Fastify()
model.post('/v1/chat/completions', () => ({
  object: 'chat.completion',
  choices: [{ index: 0, message: { role: 'assistant', content: 'Hello.' }, finish_reason: 'stop' }],
  usage: { prompt_tokens: 100, completion_tokens: 200, total_tokens: 300 }
}))
const env = { ...process.env, UPSTREAM_URL: await model.listen({ host: '127.0.0.1', port: 0 }) }

async function startReplica(name) {
  const file = `${import.meta.dirname}/replica.js`
  const child = spawn(process.execPath, [file], { env, stdio: ['ignore', 'pipe', 'inherit'] })
  process.once('exit', () => child.kill())
  for await (const line of createInterface(child.stdout)) {
    if (line.startsWith('http')) return { name, url: line }
    console.error(line)
  }
  throw new Error(`Replica ${name} did not start`)
}

const replicas = await Promise.all(['A', 'B'].map(startReplica))
const user = randomUUID()

for (const { name, url } of [...replicas, ...replicas]) {
  const response = await fetch(`${url}/v1/chat/completions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-user': user },
    body: JSON.stringify({ model: 'stand-in', messages: [{ role: 'user', content: 'Hello?' }] })
  })
  await response.text()
  const left = response.headers.get('x-ratelimit-remaining-tokens')
  console.log(`Replica ${name}: ${response.status}${left === null ? '' : `, ${left} tokens left`}`)
}
process.exit()
