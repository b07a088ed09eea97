import { createHash } from 'node:crypto'
import { counts, FIXTURES } from '../support/provider-fixtures.js'
import { TENANTS } from './gateway-file.js'
import { SCENES, STREAMED } from './scenes.js'

const MIX = Object.values(SCENES).flatMap((scene) => Array(scene.share).fill(scene))
const PATHS = Object.fromEntries(Object.entries(FIXTURES).map(([api, build]) => [api, build().path]))
const CODINGS = ['identity', 'identity', 'identity', 'gzip', 'deflate', 'br']

/** Up to 32 draws that depend only on the seed and the name, and so not on how the run is scheduled. */
export function dice(seed, name) {
  const bytes = createHash('sha512').update(`${seed} ${name}`).digest()
  let draws = 0
  const below = (bound) => bytes.readUInt16BE(2 * draws++) % bound
  return { below, pick: (choices) => choices[below(choices.length)] }
}

/** Everything about one call. Its id is its model's name, which the upstream and the usage record both show. */
export function planCall(seed, number, gateways, fixedScene) {
  const { below, pick } = dice(seed, number)
  const scene = fixedScene ?? pick(MIX)
  const words = 2 + below(24)
  return {
    id: `call-${number}`,
    scene,
    gateway: pick(gateways),
    tenant: pick(TENANTS),
    api: pick(scene.apis),
    promptBytes: below(40) === 0 ? 20_000 + 2 * below(50_000) : below(1000),
    cap: words + 20 + below(500),
    asksForUsage: below(2) === 0,
    requestCoding: below(8) === 0 ? pick(CODINGS) : 'identity',
    isChunked: below(4) === 0,
    answerCoding: pick(CODINGS),
    pieces: 1 + below(4),
    // Some are more than the kernel buffers, so that the reader holds the upstream back.
    wordBytes: scene.client === 'readSlowly' ? Math.ceil((below(40) === 0 ? 6e6 : 1e5) / words) : 4,
    wordsBeforeBreak: 1 + below(words - 1),
    errorStatus: pick(scene.statuses),
    usage: {
      input: 1 + below(2000),
      cached_input: below(3) === 0 ? below(4000) : 0,
      cache_write: below(5) === 0 ? below(1000) : 0,
      output: words,
      reasoning: /InText$/.test(scene.upstream) ? 0 : below(20)
    }
  }
}

/** Makes a call use a little less than its estimate, so that one call too many shows as an overshoot. */
export function fillEstimate(call) {
  const { output } = call.usage
  call.promptBytes %= 1000
  call.usage = counts({ input: 1 + (call.promptBytes >> 2), output, reasoning: call.cap - output })
}

export function pathOf({ id, api, scene }) {
  return `/${scene.service}${PATHS[api].replace(/(?<=\/models?\/)[^/:]+/, id)}`
}

export function bodyOf({ id, api, cap, promptBytes, asksForUsage }) {
  const text = 'why '.repeat(promptBytes / 4)
  const messages = [{ role: 'user', content: text }]
  const stream = STREAMED.includes(api)
  const fields = {
    gemini: { contents: [{ parts: [{ text }] }], generationConfig: { maxOutputTokens: cap } },
    bedrockConverse: { messages, inferenceConfig: { maxTokens: cap } },
    openaiResponses: { model: id, input: text, max_output_tokens: cap, stream },
    ollama: { model: id, messages, options: { num_predict: cap }, stream }
  }[api.replace(/(Array)?Stream$/, '')] ?? { model: id, messages, max_tokens: cap, stream }
  if (api === 'openaiChatStream' && asksForUsage) fields.stream_options = { include_usage: true }
  return Buffer.from(JSON.stringify(fields))
}
