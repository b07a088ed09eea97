// What the examples share: an upstream, and a curl line to try them with.
import { startMockModel } from './mock-model.js'

export const upstream = process.env.UPSTREAM_URL ?? (await startMockModel()).url

export async function serve(app, header) {
  const url = await app.listen({ host: '127.0.0.1', port: process.env.PORT ?? 3000 })
  const body = {
    model: 'gpt-5-mini',
    max_tokens: 60,
    messages: [{ role: 'user', content: 'When does a budget hold?' }]
  }
  console.log('Repeat this, and watch x-ratelimit-remaining-tokens fall:')
  console.log(
    `curl -si ${url}/v1/chat/completions -H '${header}' -H 'Content-Type: application/json' -d '${JSON.stringify(body)}'`
  )
}
