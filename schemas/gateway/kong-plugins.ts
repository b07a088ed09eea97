/** The `config` of each Kong plugin that the gateway runs. */
import { count, headerName } from '../common.js'
import {
  flag,
  hostName,
  ignored,
  line,
  method,
  milliseconds,
  off,
  on,
  path,
  port,
  text,
  texts,
  unsupported
} from './common.js'

const headerNames = { type: 'array', items: headerName } as const
const errorCode = { type: 'integer', minimum: 400, maximum: 599, default: 429 } as const
const store = { type: 'string', enum: ['local', 'redis'], default: 'local' } as const
const secret = { type: 'string' } as const
const database = { type: 'integer', minimum: 0 } as const
const redisTimeout = { ...milliseconds, maximum: 60000 } as const

const SENTINEL = "Sentinel in Kong's plugins (token_rate_limit has it)"
const CLUSTER = "Redis Cluster in Kong's plugins (token_rate_limit has it)"

export const redis = {
  type: 'object',
  additionalProperties: false,
  properties: {
    host: hostName,
    port,
    database,
    username: secret,
    password: secret,
    ssl: flag,
    ssl_verify: flag,
    server_name: text,
    timeout: redisTimeout,
    connect_timeout: redisTimeout,
    read_timeout: redisTimeout,
    send_timeout: ignored,
    keepalive_pool_size: ignored,
    keepalive_backlog: ignored,
    connection_is_proxied: ignored,
    cluster_max_redirections: ignored,
    cluster_nodes: unsupported(CLUSTER),
    cluster_addresses: unsupported(CLUSTER),
    sentinel_master: unsupported(SENTINEL),
    sentinel_role: unsupported(SENTINEL),
    sentinel_nodes: unsupported(SENTINEL),
    sentinel_addresses: unsupported(SENTINEL),
    sentinel_username: unsupported(SENTINEL),
    sentinel_password: unsupported(SENTINEL),
    cloud_authentication: unsupported('cloud authentication to Redis')
  }
} as const

export const keyAuth = {
  type: 'object',
  additionalProperties: false,
  properties: {
    key_names: {
      ...headerNames,
      minItems: 1,
      description: 'Without it: apikey, and wherever the model SDKs send their key.'
    },
    key_in_header: on,
    key_in_query: on,
    hide_credentials: on,
    anonymous: { type: 'string', description: 'The consumer that a request without a valid key runs as.' },
    run_on_preflight: on,
    realm: line,
    key_in_body: unsupported('keys in the body', false),
    identity_realms: unsupported('identity realms', [{ id: null, region: null, scope: 'cp' }])
  }
} as const

export const rateLimiting = {
  type: 'object',
  additionalProperties: false,
  properties: {
    second: count,
    minute: count,
    hour: count,
    day: count,
    month: count,
    year: count,
    limit_by: {
      type: 'string',
      enum: ['consumer', 'consumer-group', 'credential', 'ip', 'service', 'header', 'path'],
      default: 'consumer'
    },
    header_name: headerName,
    path,
    policy: store,
    fault_tolerant: on,
    hide_client_headers: off,
    error_code: errorCode,
    error_message: { type: 'string', default: 'API rate limit exceeded' },
    sync_rate: ignored,
    redis,
    redis_host: hostName,
    redis_port: port,
    redis_database: database,
    redis_username: secret,
    redis_password: secret,
    redis_ssl: flag,
    redis_ssl_verify: flag,
    redis_server_name: text,
    redis_timeout: redisTimeout
  }
} as const

const windowSize = { type: 'integer', minimum: 1, maximum: 316224000, description: 'In seconds.' } as const
const windowType = { type: 'string', enum: ['sliding', 'fixed'] } as const
const countStrategy = {
  type: 'string',
  enum: ['total_tokens', 'prompt_tokens', 'completion_tokens']
} as const

const aiPolicy = {
  type: 'object',
  additionalProperties: false,
  required: ['limits'],
  properties: {
    id: headerName,
    window_type: windowType,
    match: {
      type: 'array',
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['type'],
        properties: {
          type: {
            type: 'string',
            enum: ['consumer', 'consumer_group', 'header', 'ip', 'model', 'path', 'provider']
          },
          key: text,
          values: texts,
          partition_by: off
        }
      }
    },
    limits: {
      type: 'array',
      minItems: 1,
      maxItems: 32,
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['limit', 'window_size'],
        properties: { limit: count, window_size: windowSize, tokens_count_strategy: countStrategy }
      }
    }
  }
} as const

export const aiRateLimiting = {
  type: 'object',
  additionalProperties: false,
  properties: {
    llm_providers: {
      type: 'array',
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['name', 'limit', 'window_size'],
        properties: {
          name: {
            type: 'string',
            enum: [
              'openai',
              'azure',
              'anthropic',
              'bedrock',
              'cohere',
              'gemini',
              'huggingface',
              'llama2',
              'mistral'
            ]
          },
          limit: { anyOf: [count, { type: 'array', minItems: 1, maxItems: 32, items: count }] },
          window_size: { anyOf: [windowSize, { type: 'array', minItems: 1, items: windowSize }] }
        }
      }
    },
    policies: { type: 'array', items: aiPolicy },
    identifier: rateLimiting.properties.limit_by,
    header_name: headerName,
    path,
    window_type: { ...windowType, default: 'sliding' },
    tokens_count_strategy: { ...countStrategy, default: 'total_tokens' },
    strategy: store,
    redis,
    namespace: { ...text, description: 'Instances with one namespace share their counters.' },
    retry_after_jitter_max: { type: 'number', minimum: 0, default: 0 },
    hide_client_headers: off,
    error_hide_providers: off,
    error_code: errorCode,
    error_message: { type: 'string', default: 'AI token rate limit exceeded for provider(s): ' },
    sync_rate: ignored,
    dictionary_name: ignored,
    llm_format: ignored,
    disable_penalty: ignored,
    request_prompt_count_function: unsupported('Lua functions'),
    custom_cost_count_function: unsupported('Lua functions')
  }
} as const

const headerLines = {
  type: 'array',
  items: {
    type: 'string',
    pattern: `${headerName.pattern.slice(0, -1)}:[^\\x00-\\x08\\x0a-\\x1f\\x7f]*$`,
    expected: '"name:value" in quotes, on one line'
  }
} as const

const beyondHeaders = {
  body: unsupported('changing the body'),
  querystring: unsupported('changing the query')
} as const

const edits = <Fields extends object>(fields: Fields) =>
  ({ type: 'object', additionalProperties: false, properties: { ...beyondHeaders, ...fields } }) as const

export const requestTransformer = {
  type: 'object',
  additionalProperties: false,
  properties: {
    remove: edits({ headers: headerNames }),
    replace: edits({ headers: headerLines, uri: unsupported('rewriting the path with request-transformer') }),
    add: edits({ headers: headerLines }),
    rename: edits({ headers: unsupported('renaming headers') }),
    append: edits({ headers: unsupported('appending to headers') }),
    http_method: unsupported('changing the method')
  }
} as const

export const cors = {
  type: 'object',
  additionalProperties: false,
  properties: {
    origins: { type: 'array', items: line },
    methods: {
      type: 'array',
      items: method,
      default: ['GET', 'HEAD', 'PUT', 'PATCH', 'POST', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT']
    },
    headers: { type: 'array', items: line },
    exposed_headers: { type: 'array', items: line },
    max_age: { type: 'number' },
    credentials: off,
    private_network: off,
    preflight_continue: off,
    allow_origin_absent: on
  }
} as const

export const correlationId = {
  type: 'object',
  additionalProperties: false,
  properties: {
    header_name: { ...headerName, default: 'Kong-Request-ID' },
    generator: { type: 'string', enum: ['uuid', 'uuid#counter', 'tracker'], default: 'uuid#counter' },
    echo_downstream: off
  }
} as const

export const requestSizeLimiting = {
  type: 'object',
  additionalProperties: false,
  properties: {
    allowed_payload_size: { type: 'integer', minimum: 0, default: 128 },
    size_unit: { type: 'string', enum: ['megabytes', 'kilobytes', 'bytes'], default: 'megabytes' },
    require_content_length: off
  }
} as const

export const prometheus = {
  type: 'object',
  additionalProperties: false,
  properties: {
    per_consumer: flag,
    status_code_metrics: flag,
    latency_metrics: flag,
    bandwidth_metrics: flag,
    ai_metrics: flag,
    upstream_health_metrics: flag,
    wasm_metrics: flag
  }
} as const
