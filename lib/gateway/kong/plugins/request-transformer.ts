import { requestTransformer } from '../../../../schemas/gateway/kong-plugins.js'
import type { Place } from '../../../config/place.js'
import type { Warn } from '../../file/faults.js'
import { endsInBareVariable } from '../../file/references.js'
import { headerValue } from '../../serve/exchange.js'
import { plugin, ready } from './plugin.js'

/** These describe how the body is sent, which the proxy decides. */
const FRAMING = /^(content-length|transfer-encoding|connection|keep-alive|upgrade|te|expect)$/

export const readRequestTransformer = plugin(requestTransformer, (config, { file, place }) => {
  const removed = (config.remove?.headers ?? []).map((name) => name.toLowerCase())
  const replaced = readLines(config.replace?.headers, place.at('replace', 'headers'), file.warn)
  const added = readLines(config.add?.headers, place.at('add', 'headers'), file.warn)

  return ready({
    admit(exchange) {
      const { headers } = exchange.request.raw
      for (const name of removed) if (name !== 'host' && name in headers) headers[name] = undefined
      for (const [name, value] of replaced) {
        // A header that held the consumer's key has gone already, but the client did send it.
        const wasHidden = exchange.hiddenHeaders.includes(name) && !removed.includes(name)
        if (name === 'host') exchange.upstreamHost = value
        else if (headers[name] !== undefined || wasHidden) exchange.setUpstreamHeader(name, value)
      }
      for (const [name, value] of added)
        if (headers[name] === undefined) exchange.setUpstreamHeader(name, value)
      return undefined
    },
    explain: () =>
      Object.entries({
        removes: removed,
        replaces: replaced.map(([name]) => name),
        adds: added.map(([name]) => name)
      })
        .filter(([, names]) => names.length > 0)
        .map(([action, names]) => `${action} ${names.join(', ')}`)
  })
})

function readLines(
  lines: readonly string[] = [],
  place: Place,
  warn: Warn
): (readonly [name: string, value: string])[] {
  return lines.map((line, index) => {
    const colon = line.indexOf(':')
    const name = line.slice(0, colon).toLowerCase()
    const value = line.slice(colon + 1).trim()
    if (line.includes('$(')) place.at(index).fault('holds a $(…) template, which is not supported')
    else if (endsInBareVariable(value))
      warn(place.at(index), 'is sent as written; write a variable as ${NAME}')
    if (FRAMING.test(name)) place.at(index).fault(`cannot set ${name}: the proxy frames each request itself`)
    return [name, headerValue(value)]
  })
}
