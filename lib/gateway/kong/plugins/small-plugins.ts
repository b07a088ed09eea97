import { randomUUID } from 'node:crypto'
import { correlationId, prometheus, requestSizeLimiting } from '../../../../schemas/gateway/kong-plugins.js'
import { readFilter } from '../../../config/filter.js'
import type { Exchange } from '../../serve/exchange.js'
import { filterPolicy } from '../../serve/filter-steps.js'
import { sizeLimit } from '../../serve/size-limit.js'
import { plugin, ready, type PluginReader } from './plugin.js'

const BYTES = { bytes: 1, kilobytes: 2 ** 10, megabytes: 2 ** 20 }

export const readRequestSizeLimiting = plugin(requestSizeLimiting, (config) =>
  ready(sizeLimit(config.allowed_payload_size * BYTES[config.size_unit], config.require_content_length))
)

export const readCorrelationId = plugin(correlationId, (config) => {
  const name = config.header_name.toLowerCase()
  const instance = randomUUID()
  let count = 0
  const generate = {
    uuid: () => randomUUID(),
    'uuid#counter': () => `${instance}#${++count}`,
    tracker: ({ request: { socket } }: Exchange) =>
      [
        socket.localAddress,
        socket.localPort,
        process.pid,
        socket.remotePort,
        ++count,
        Date.now() / 1000
      ].join('-')
  }[config.generator]

  return ready({
    admit(exchange) {
      const id = exchange.firstHeader(name) || generate(exchange)
      exchange.setUpstreamHeader(name, id)
      if (config.echo_downstream) exchange.report('correlation-id', 0, { [name]: id })
      return undefined
    }
  })
})

export const readPrometheus = plugin(prometheus, (config, { file, place }) => {
  if (Object.values(config).includes(true)) {
    file.warn(place, "has no effect: /metrics has the limiters' praxis_* series, and none of Kong's kong_*")
  }
  return undefined
})

/** One of our two filters. Its `config` is the filter's block without `filter`. */
export function filterPlugin(filter: string): PluginReader {
  return (block, { file, place, scope }) => {
    if ((block.filter ?? filter) !== filter) place.at('filter').fault(`is not ${filter}; remove it`)
    const config = readFilter({ ...block, filter }, place, {
      env: undefined,
      hasHostClient: file.hasHostClient
    })
    return config && filterPolicy(config, scope, place)
  }
}
