/** A Praxis file, as far as it uses a router, clusters and the two limiters. */
import { count, headerValues } from '../common.js'
import {
  anchorHolders,
  children,
  hostAndPort,
  hostName,
  ignored,
  method,
  milliseconds,
  on,
  path,
  text,
  texts,
  unsupported,
  weight
} from './common.js'

const address = { ...hostAndPort, pattern: hostAndPort.pattern.replace(')?$', ')$') } as const

export const praxisFile = {
  type: 'object',
  additionalProperties: false,
  required: ['listeners'],
  patternProperties: anchorHolders,
  properties: {
    listeners: { ...children, minItems: 1 },
    filter_chains: children,
    clusters: children,
    admin: { type: 'object', additionalProperties: false, properties: { address, verbose: ignored } },
    body_limits: {
      type: 'object',
      additionalProperties: false,
      properties: { max_request_bytes: count, max_response_bytes: unsupported('a limit on responses') }
    },
    runtime: {
      type: 'object',
      additionalProperties: true,
      properties: {
        log_overrides: {
          type: 'object',
          additionalProperties: { type: 'string', enum: ['trace', 'debug', 'info', 'warn', 'error', 'off'] }
        }
      }
    },
    shutdown_timeout_secs: { type: 'integer', minimum: 0, maximum: 86400 },
    metrics: ignored,
    insecure_options: ignored
  }
} as const

export const listener = {
  type: 'object',
  additionalProperties: false,
  required: ['name', 'address', 'filter_chains'],
  properties: {
    name: text,
    address,
    filter_chains: { ...texts, minItems: 1 },
    protocol: { type: 'string', enum: ['http'] },
    tls: unsupported('TLS listeners (end TLS in front of it)')
  }
} as const

export const filterChain = {
  type: 'object',
  additionalProperties: false,
  required: ['name', 'filters'],
  properties: { name: text, filters: children }
} as const

export const cluster = {
  type: 'object',
  additionalProperties: false,
  required: ['name', 'endpoints'],
  properties: {
    name: text,
    endpoints: {
      type: 'array',
      minItems: 1,
      items: {
        anyOf: [
          address,
          {
            type: 'object',
            additionalProperties: false,
            required: ['address'],
            properties: { address, weight: { ...weight, minimum: 1 } }
          }
        ]
      }
    },
    tls: {
      type: 'object',
      additionalProperties: false,
      properties: {
        sni: hostName,
        verify: on,
        ca: unsupported("a cluster's own CA (set NODE_EXTRA_CA_CERTS)"),
        client_cert: unsupported('client certificates')
      }
    },
    connection_timeout_ms: milliseconds,
    total_connection_timeout_ms: milliseconds,
    read_timeout_ms: milliseconds,
    write_timeout_ms: {
      ...milliseconds,
      description: 'Not used: read_timeout_ms also bounds a stalled write.'
    },
    idle_timeout_ms: ignored,
    load_balancer_strategy: unsupported('strategies other than round_robin', 'round_robin'),
    health_check: unsupported('health checks')
  }
} as const

export const requestMatch = {
  type: 'object',
  additionalProperties: false,
  minProperties: 1,
  expected: 'a map with path, path_prefix, methods or headers',
  properties: {
    path,
    path_prefix: path,
    methods: { type: 'array', minItems: 1, items: method },
    headers: headerValues
  }
} as const

/** The fields that every filter of a chain may have beside its own. */
export const filterEntry = {
  type: 'object',
  required: ['filter'],
  properties: {
    filter: text,
    conditions: {
      type: 'array',
      description: 'The filter runs if every `when` matches and no `unless` does.',
      items: {
        type: 'object',
        additionalProperties: false,
        minProperties: 1,
        expected: 'a map with when or unless',
        properties: { when: requestMatch, unless: requestMatch }
      }
    },
    failure_mode: { type: 'string', enum: ['closed', 'open'] },
    response_conditions: unsupported('response conditions'),
    branch_chains: unsupported('branches')
  }
} as const

export const router = {
  type: 'object',
  additionalProperties: false,
  required: ['routes'],
  properties: {
    filter: { const: 'router' },
    name: text,
    routes: {
      type: 'array',
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['cluster'],
        properties: { path, path_prefix: path, host: text, headers: headerValues, cluster: text }
      }
    }
  }
} as const

export const loadBalancer = {
  type: 'object',
  additionalProperties: false,
  properties: { filter: { const: 'load_balancer' }, name: text, clusters: children }
} as const

export const tokenCount = {
  type: 'object',
  description: 'Not needed: token_rate_limit reads usage itself.',
  additionalProperties: false,
  properties: {
    filter: { const: 'token_count' },
    name: text,
    provider: text,
    max_body_bytes: count,
    max_scratch_bytes: count
  }
} as const
