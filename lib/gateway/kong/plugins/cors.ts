import type { IncomingHttpHeaders } from 'node:http'
import { cors } from '../../../../schemas/gateway/kong-plugins.js'
import type { Place } from '../../../config/place.js'
import { headerValue } from '../../serve/exchange.js'
import { compileRegex } from '../routes.js'
import { plugin, ready } from './plugin.js'

const PLAIN_ORIGIN = /^[A-Za-z0-9.:/-]+$/
const ALLOW_ORIGIN = 'access-control-allow-origin'

export const readCors = plugin(cors, (config, { place }) => {
  const { origins = [], credentials } = config
  const isOpen = origins.length === 0 || origins.includes('*')
  const allowedOrigin = isOpen
    ? (origin: string | undefined) => (credentials && origin) || '*'
    : originChooser(origins, place.at('origins'))
  const varies = !isOpen || credentials
  const exposed = listed(config.exposed_headers)
  const allowedHeaders = listed(config.headers)
  const methods = config.methods.join(',').toUpperCase()

  function editResponse(headers: IncomingHttpHeaders): void {
    delete headers[ALLOW_ORIGIN]
    if (varies) headers.vary = headers.vary ? `${String(headers.vary)}, Origin` : 'Origin'
  }

  return ready({
    admit(exchange) {
      const { method, headers: asked } = exchange.request
      const isPreflight =
        method === 'OPTIONS' &&
        asked.origin !== undefined &&
        asked['access-control-request-method'] !== undefined
      if (isPreflight ? config.preflight_continue : asked.origin === undefined && !config.allow_origin_absent)
        return undefined

      const headers: Record<string, string> = {}
      const origin = allowedOrigin(asked.origin)
      if (origin !== undefined) headers[ALLOW_ORIGIN] = origin
      if (origin !== undefined && origin !== '*' && credentials)
        headers['access-control-allow-credentials'] = 'true'
      if (varies) exchange.reply.header('vary', 'Origin')
      if (!isPreflight) {
        if (exposed) headers['access-control-expose-headers'] = exposed
        exchange.report('cors', 0, headers)
        exchange.editResponse = editResponse
        return undefined
      }

      headers['access-control-allow-methods'] = methods
      const names = allowedHeaders ?? asked['access-control-request-headers']
      if (names) headers['access-control-allow-headers'] = names
      if (config.max_age !== undefined) headers['access-control-max-age'] = String(config.max_age)
      if (config.private_network && asked['access-control-request-private-network'] === 'true') {
        headers['access-control-allow-private-network'] = 'true'
      }
      return { status: 200, message: 'a preflight is answered by the gateway', body: '', headers }
    }
  })
})

function listed(names: readonly string[] | undefined): string | undefined {
  return names?.length ? headerValue(names.join(',')) : undefined
}

function originChooser(
  origins: readonly string[],
  place: Place
): (origin: string | undefined) => string | undefined {
  if (origins.length === 1 && PLAIN_ORIGIN.test(origins[0]!)) return () => origins[0]
  const plain = new Set(origins.filter((origin) => PLAIN_ORIGIN.test(origin)).map(comparable))
  const patterns = origins.flatMap((origin, index) =>
    PLAIN_ORIGIN.test(origin) ? [] : (compileRegex(origin, place.at(index)) ?? [])
  )
  return (origin) => {
    if (origin === undefined) return undefined
    const isListed = plain.has(comparable(origin)) || patterns.some((pattern) => pattern.testExact(origin))
    return isListed ? origin : undefined
  }
}

function comparable(origin: string): string {
  return origin.toLowerCase().replace(/^(http:.*):80$|^(https:.*):443$/, '$1$2')
}
