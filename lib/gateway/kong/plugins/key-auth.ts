import { unescape } from 'node:querystring'
import { keyAuth } from '../../../../schemas/gateway/kong-plugins.js'
import type { Consumer, Step } from '../../description.js'
import { headerValue, type Exchange } from '../../serve/exchange.js'
import { headerLines } from '../../serve/route-table.js'
import type { Credential } from '../consumers.js'
import { plugin, ready, type KongFile } from './plugin.js'

/** Where the model SDKs send their key. */
export const SDK_HEADERS = ['authorization', 'x-api-key', 'x-goog-api-key', 'api-key']
export const DEFAULT_KEY_NAME = 'apikey'

const BEARER = /^bearer +/i

const NO_KEY = 'No API key found in request'
const UNKNOWN_KEY = 'Unauthorized'
const TWO_KEYS = 'Duplicate API key found'

/** A consumer's credential, or why the request has none. */
type Finding = Credential | string

export const readKeyAuth = plugin(keyAuth, (config, { file, place }) => {
  const { credentials, consumers } = file.directory
  const names = (config.key_names ?? [DEFAULT_KEY_NAME]).map((name) => ({ name, header: name.toLowerCase() }))
  for (const { name, header } of names) {
    file.keyHeaders.add(header)
    file.keyParameters.add(name)
  }
  if (!config.key_in_header && !config.key_in_query) place.fault('needs key_in_header or key_in_query')
  const sdkHeaders = config.key_names || !config.key_in_header ? [] : SDK_HEADERS
  const anonymousEntity =
    config.anonymous && file.entities.find('consumers', config.anonymous, place.at('anonymous'))
  const anonymous = anonymousEntity ? consumers.get(anonymousEntity) : undefined
  const realm = config.realm && ` realm="${headerValue(config.realm).replace(/["\\]/g, '\\$&')}"`
  const challenge = { 'www-authenticate': `Key${realm ?? ''}` }

  function lookUp(values: readonly string[]): Finding {
    if (values.length > 1) return TWO_KEYS
    return values[0] ? (credentials.get(values[0]) ?? UNKNOWN_KEY) : NO_KEY
  }

  function find(exchange: Exchange): Finding {
    const { request } = exchange
    for (const { name, header } of names) {
      let values = config.key_in_header ? headerLines(request, header) : []
      if (values.length === 0 && config.key_in_query) {
        const written = (request.query as Record<string, string | string[] | undefined>)[name]
        if (written !== undefined) values = [written].flat().map(headerValue)
      }
      const finding = lookUp(values)
      if (finding !== NO_KEY) return finding
    }
    // One of these may be the client's own key for the provider, so each is tried.
    let failure: string = NO_KEY
    for (const header of sdkHeaders) {
      if (request.headers[header] === undefined) continue
      const lines = headerLines(request, header)
      const finding = lookUp(header === 'authorization' ? lines.map(withoutBearer) : lines)
      if (typeof finding !== 'string') {
        exchange.acceptedKeyLine = lines[0]
        return finding
      }
      if (finding !== NO_KEY) failure = finding
    }
    return failure
  }

  return ready({
    admit(exchange) {
      exchange.passesKeyOn = !config.hide_credentials
      if (exchange.consumer || (exchange.method === 'OPTIONS' && !config.run_on_preflight)) return undefined
      const finding = find(exchange)
      if (typeof finding !== 'string') {
        announce(exchange, finding.consumer)
        exchange.credentialDigest = finding.digest
        exchange.setUpstreamHeader('x-credential-identifier', finding.idHeader)
      } else if (anonymous) {
        announce(exchange, anonymous)
        exchange.setUpstreamHeader('x-anonymous-consumer', 'true')
      } else return exchange.refusal(401, finding, challenge)
      return undefined
    }
  })
})

function withoutBearer(value: string): string {
  return value.replace(BEARER, '')
}

function announce(exchange: Exchange, consumer: Consumer): void {
  exchange.consumer = consumer
  for (const name in consumer.headers) {
    const value = consumer.headers[name]
    if (value !== undefined) exchange.setUpstreamHeader(name, value)
  }
}

/**
 * Takes consumers' keys out of a request, wherever a client may have put one. It runs on open routes too,
 * because an SDK sends its key with every call.
 */
export function hideKeys({ directory: { credentials }, keyHeaders, keyParameters }: KongFile): Step {
  const isKey = (value: string): boolean => credentials.has(withoutBearer(value)) || credentials.has(value)

  function isKeyParameter(pair: string): boolean {
    const [name = '', ...value] = pair.split('=').map((part) => unescape(part.replaceAll('+', ' ')))
    return keyParameters.has(name) && isKey(headerValue(value.join('=')))
  }

  return {
    admit({ request, passesKeyOn, hiddenHeaders, acceptedKeyLine }) {
      if (passesKeyOn) return undefined
      const { raw } = request
      for (const name of keyHeaders) {
        const value = raw.headers[name]
        if (value === undefined || (value !== acceptedKeyLine && !headerLines(request, name).some(isKey)))
          continue
        // Not `delete`, which would slow every later copy of the headers.
        raw.headers[name] = undefined
        hiddenHeaders.push(name)
      }
      const queryStart = raw.url!.indexOf('?')
      if (queryStart < 0) return undefined
      const kept = raw
        .url!.slice(queryStart + 1)
        .split('&')
        .filter((pair) => !isKeyParameter(pair))
      raw.url = raw.url!.slice(0, queryStart) + (kept.length > 0 ? `?${kept.join('&')}` : '')
      return undefined
    }
  }
}
