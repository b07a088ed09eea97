/** Whole files as standard JSON Schema, for editors. The loader checks the same schemas part by part. */
import { rateLimit, tokenRateLimit } from '../filters.js'
import * as plugins from './kong-plugins.js'
import { kongEntities, kongFile } from './kong.js'
import {
  cluster,
  filterChain,
  filterEntry,
  listener,
  loadBalancer,
  praxisFile,
  router,
  tokenCount
} from './praxis.js'

interface Schema {
  readonly [keyword: string]: unknown
  readonly properties?: Readonly<Record<string, Schema>>
  readonly required?: readonly string[]
}

const to = (name: string): Schema => ({ $ref: `#/definitions/${name}` })

const mapValues = <T, U>(
  map: Readonly<Record<string, T>>,
  change: (value: T, name: string) => U
): Record<string, U> =>
  Object.fromEntries(Object.entries(map).map(([name, value]) => [name, change(value, name)]))

/** Gives each list of children the schema of its items. */
function linked(schema: Schema, definitions: object): Schema {
  const properties = mapValues(schema.properties!, (field, name) =>
    field.type === 'array' && !field.items && name in definitions ? { ...field, items: to(name) } : field
  )
  return { ...schema, properties }
}

function asPluginConfig({ required, ...filter }: Schema): Schema {
  return { ...filter, required: required!.filter((field) => field !== 'filter') }
}

/** Checks the rest of a map by the value of one of its fields. */
function byField(field: string, cases: Record<string, Schema>): Schema[] {
  return Object.entries(cases).map(([value, then]) => ({
    if: { required: [field], properties: { [field]: { const: value } } },
    then
  }))
}

const pluginConfigs: Record<string, Schema> = {
  'correlation-id': plugins.correlationId,
  cors: plugins.cors,
  'key-auth': plugins.keyAuth,
  'request-size-limiting': plugins.requestSizeLimiting,
  rate_limit: asPluginConfig(rateLimit),
  'rate-limiting': plugins.rateLimiting,
  'ai-rate-limiting-advanced': plugins.aiRateLimiting,
  token_rate_limit: asPluginConfig(tokenRateLimit),
  'request-transformer': plugins.requestTransformer,
  prometheus: plugins.prometheus
}

const kongDefinitions = {
  ...mapValues<Schema, Schema>(kongEntities, (entity) => linked(entity, kongEntities)),
  plugins: {
    ...kongEntities.plugins,
    allOf: [
      // Any plugin may stand in a file while it is disabled.
      {
        anyOf: [
          { properties: { name: { enum: Object.keys(pluginConfigs) } } },
          { required: ['enabled'], properties: { enabled: { const: false } } }
        ]
      },
      ...byField(
        'name',
        mapValues(pluginConfigs, (config) => ({ properties: { config } }))
      )
    ]
  }
}

const filters: Record<string, Schema> = {
  router,
  load_balancer: linked(loadBalancer, { clusters: cluster }),
  rate_limit: rateLimit,
  token_rate_limit: tokenRateLimit,
  token_count: tokenCount
}

const praxisDefinitions = {
  listeners: listener,
  filter_chains: linked(filterChain, { filters }),
  clusters: cluster,
  filters: {
    ...filterEntry,
    properties: { ...filterEntry.properties, filter: { enum: Object.keys(filters) } },
    allOf: byField(
      'filter',
      mapValues(filters, (filter) => ({
        ...filter,
        properties: { ...filterEntry.properties, ...filter.properties }
      }))
    )
  }
}

const kong = linked(kongFile, kongDefinitions)
const praxis = linked(praxisFile, praxisDefinitions)

/** Any value may come from the environment, and an empty field counts as absent. */
const deferred = { anyOf: [{ type: 'null' }, { type: 'string', pattern: '\\$\\{|^\\{vault://' }] }

/** Without our own keywords. With `defers`, each field also takes a variable or nothing. */
function standard(schema: Schema, defers: boolean): Schema {
  const { expected, ...keywords } = schema
  const convert = (inner: unknown): unknown =>
    typeof inner === 'object' ? standard(inner as Schema, defers) : inner
  const convertValue = (inner: unknown): unknown => {
    if (!defers || typeof inner !== 'object' || 'const' in inner!) return convert(inner)
    const { description, ...rest } = standard(inner as Schema, defers)
    return { description, anyOf: [rest, to('deferred')] }
  }
  const converted = mapValues(keywords, (value, keyword) => {
    if (keyword === 'properties') return mapValues(value as Schema, convertValue)
    if (keyword === 'items' || keyword === 'additionalProperties') return convertValue(value)
    if (keyword === 'definitions') return mapValues(value as Schema, convert)
    if (keyword === 'anyOf' || keyword === 'allOf') return (value as unknown[]).map(convert)
    return ['propertyNames', 'then', 'else'].includes(keyword) ? convert(value) : value
  })
  return typeof expected === 'string' ? { description: `Expected ${expected}.`, ...converted } : converted
}

function document(title: string, schema: Schema, definitions?: object): Schema {
  const whole = definitions ? { ...schema, definitions: { ...definitions, deferred } } : schema
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title,
    ...standard(whole, definitions !== undefined)
  }
}

/** By file name. */
export const documents: Readonly<Record<string, Schema>> = {
  'gateway.json': document(
    'A praxis-gateway file',
    { if: { required: ['listeners'] }, then: praxis, else: kong },
    { ...kongDefinitions, ...praxisDefinitions }
  ),
  'kong.json': document("A praxis-gateway file in Kong's format", kong, kongDefinitions),
  'praxis.json': document("A praxis-gateway file in Praxis's format", praxis, praxisDefinitions),
  'rate_limit.json': document('The rate_limit filter', rateLimit),
  'token_rate_limit.json': document('The token_rate_limit filter', tokenRateLimit)
}
