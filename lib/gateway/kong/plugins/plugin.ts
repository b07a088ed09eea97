import type { JSONSchema } from 'json-schema-to-ts'
import type { Checked } from '../../../../schemas/types.js'
import type { Place } from '../../../config/place.js'
import type { Policy, Service, Step } from '../../description.js'
import { check } from '../../file/faults.js'
import type { ReadContext } from '../../load.js'
import type { Directory } from '../consumers.js'
import type { Entities } from '../entities.js'

/** What all the plugins of a file share. */
export interface KongFile extends ReadContext {
  readonly entities: Entities
  readonly directory: Directory
  /** The lower-case names of the headers, and the names of the query parameters, that may hold a key. */
  readonly keyHeaders: Set<string>
  readonly keyParameters: Set<string>
}

/** One instance of a plugin. */
export interface PluginSite {
  readonly file: KongFile
  /** That of its `config`. */
  readonly place: Place
  /** Its route, service, consumer and group as text, which identifies its budgets. */
  readonly scope: string
  /** The same, without the consumer and group. */
  readonly targetScope: string
  /** The services whose requests it may see. */
  readonly services: readonly Service[]
}

/** Undefined when the instance has a fault, or nothing to do. */
export type PluginReader = (
  config: Record<string, unknown>,
  site: PluginSite
) => Omit<Policy, 'name'> | undefined

/** A reader that is called only with a config that has passed its schema. */
export function plugin<Schema extends JSONSchema, Config = Checked<Schema>>(
  schema: Schema,
  read: (config: NoInfer<Config>, site: PluginSite) => ReturnType<PluginReader>
): PluginReader {
  return (config, site) => {
    const checked = check<Schema, Config>(schema, config, site.place)
    return checked === undefined ? undefined : read(checked, site)
  }
}

/** A policy that has no budgets, and so nothing to build. */
export function ready(step: Step): Omit<Policy, 'name'> {
  return { build: () => [step] }
}
