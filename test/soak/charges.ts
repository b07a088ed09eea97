/** The table of endings in docs/counting.md, worked out from the upstream's books alone. */
import { counts } from '../support/provider-fixtures.js'
import { PRICES, WEIGHTS } from './gateway-file.js'

export const TYPES = Object.keys(WEIGHTS)

const weigh = (usage, rates) => TYPES.reduce((sum, type) => sum + usage[type] * rates[type], 0)
export const chargeOf = (usage) => ({
  cost: Math.ceil(weigh(usage, WEIGHTS)),
  nanos: weigh(usage, PRICES) * 1000
})
const exactly = (source, usage) => ({ source, least: chargeOf(usage), most: chargeOf(usage) })

const promptBySize = ({ bodyBytes }) => Math.ceil(bodyBytes / 4)

/** The cap is held at the dearer rate, which is reasoning's. */
const estimated = (call) => counts({ input: promptBySize(call), reasoning: call.cap })
export const estimateOf = (call) => chargeOf(estimated(call))

/** These streams give the prompt's count before the text. */
const OPENS_WITH_USAGE = /^(anthropic|gemini|bedrockInvoke)/

/** `{ source, least, most }`. The two differ only by the time that a stopped stream may have spent reasoning. */
export function dueFor(call, entry, settledAt) {
  // The gateway cannot know whether an upstream that timed out had read the request.
  const ending = entry?.ending ?? (call.outcome.status === 504 ? 'uncounted' : 'failed')
  if (ending === 'failed') return exactly('none', counts())
  if (ending === 'uncounted') return exactly('approximated', estimated(call))
  if (ending === 'reported') return { ...exactly('reported', entry.usage), usage: entry.usage }

  const { output } = entry.usage
  const seen = OPENS_WITH_USAGE.test(call.api) ? entry.usage : counts({ input: promptBySize(call), output })
  const byTime = Math.min(call.cap, Math.ceil(((settledAt - call.sentAt - 2000) / 1000) * 40))
  const most = chargeOf({ ...seen, reasoning: Math.max(0, byTime - output) })
  return { source: 'approximated', least: chargeOf(seen), most }
}
