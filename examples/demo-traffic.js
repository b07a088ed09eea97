// Chat calls for the demo, so that the admin page has something to show.
import { setTimeout as sleep } from 'node:timers/promises'

const MODELS = ['gpt-4o-mini', 'gpt-4o-mini', 'gpt-4o']
const SENTENCE = 'Summarise this support ticket for the engineer on call. '
const WAVE_MS = 40_000

const upTo = (most) => 1 + Math.floor(Math.random() * most)

function chatCall() {
  return {
    model: MODELS[upTo(MODELS.length) - 1],
    messages: [{ role: 'user', content: SENTENCE.repeat(upTo(8)) }],
    max_tokens: 8 * upTo(8),
    stream: Math.random() < 0.3
  }
}

/**
 * Each key has one call open at a time, and makes at most ten a second. The first key is the busiest.
 * Returns a function that stops the traffic, and resolves when it has.
 */
export function startDemoTraffic({ url, keys }) {
  const stopping = new AbortController()

  async function keepCalling(key, rank) {
    const headers = { authorization: `Bearer ${key}`, 'content-type': 'application/json' }
    while (!stopping.signal.aborted) {
      // Its own signal for each call: fetch leaves a listener on the one it is given.
      const signal = AbortSignal.any([stopping.signal])
      const call = { method: 'POST', headers, body: JSON.stringify(chatCall()), signal }
      const lull = 1 + Math.sin((2 * Math.PI * Date.now()) / WAVE_MS + 2 * rank)
      // A denial is part of the show, and the gateway may be reloading or closing.
      await fetch(new URL('/v1/chat/completions', url), call)
        .then((response) => response.arrayBuffer())
        .catch(() => {})
      await sleep((100 + 100 * lull) * (rank + 1), undefined, { signal }).catch(() => {})
    }
  }

  const callers = keys.map(keepCalling)
  return async () => {
    stopping.abort()
    await Promise.all(callers)
  }
}
