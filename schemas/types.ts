import type { FromSchema, JSONSchema } from 'json-schema-to-ts'
import type { rateLimit, tokenRateLimit } from './filters.js'

/** Lists written `as const` must fit too. */
type DeepReadonly<T> = T extends object ? { readonly [K in keyof T]: DeepReadonly<T[K]> } : T

/** What users write: fields with a default are optional. */
export type Written<Schema extends JSONSchema> = DeepReadonly<
  FromSchema<Schema, { keepDefaultedPropertiesOptional: true }>
>

/** What validation gives: defaults are filled in. */
export type Checked<Schema extends JSONSchema> = FromSchema<Schema>

export type RateLimitOptions = Written<typeof rateLimit>
export type TokenRateLimitOptions = Written<typeof tokenRateLimit>
export type FilterOptions = RateLimitOptions | TokenRateLimitOptions
