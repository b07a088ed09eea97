import { kongFile } from '../../../schemas/gateway/kong.js'
import type { Place } from '../../config/place.js'
import type { Description } from '../description.js'
import { check } from '../file/faults.js'
import type { ReadContext } from '../load.js'
import { readBindings } from './bindings.js'
import { readDirectory } from './consumers.js'
import { Entities } from './entities.js'
import { DEFAULT_KEY_NAME, SDK_HEADERS } from './plugins/key-auth.js'
import { readRoutes } from './routes.js'
import { readServices } from './services.js'

/** Reads on past each fault, so that one load lists them all. */
export function readKong(written: Record<string, unknown>, place: Place, context: ReadContext): Description {
  check(kongFile, written, place)
  const entities = new Entities(written, place)
  const services = readServices(entities)
  const marksRegexes = written._format_version !== '1.1' && written._format_version !== '2.1'
  const { routes, matchers } = readRoutes(entities, services, marksRegexes, context.warn)
  const directory = readDirectory(entities)
  const file = {
    ...context,
    entities,
    directory,
    keyHeaders: new Set([DEFAULT_KEY_NAME, ...SDK_HEADERS]),
    // Gemini's REST examples put the key in `key`.
    keyParameters: new Set([DEFAULT_KEY_NAME, 'key'])
  }
  const bindings = readBindings(file, { services, routes })
  const [firstKey] = entities.all('keyauth_credentials')
  if (firstKey && !bindings.some(({ policy }) => policy.name === 'key-auth'))
    context.warn(
      firstKey.place,
      'no key-auth plugin checks keys, so every route is open and no request has a consumer'
    )
  return {
    format: 'Kong',
    listeners: [{ name: 'proxy', address: undefined, matchers }],
    consumers: [...directory.consumers.values()],
    bindings,
    adminAddress: undefined,
    drainTimeoutMs: undefined
  }
}
