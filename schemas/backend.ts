import { duration, name, stringList } from './common.js'

const text = { type: 'string' } as const

export const backend = {
  type: 'object',
  description: 'Where usage is kept. The default is this process.',
  additionalProperties: false,
  properties: {
    kind: { type: 'string', enum: ['memory', 'valkey', 'redis'], default: 'memory' },
    url: { ...text, description: 'A redis://, rediss://, valkey:// or valkeys:// URL.' },
    namespace: {
      ...name,
      default: 'praxis:token_rate_limit',
      description: 'The prefix of every stored key.'
    },
    on_failure: {
      type: 'string',
      enum: ['closed', 'open'],
      description: 'Refuse (the default) or admit requests while the store is unreachable.'
    },
    connect_timeout: duration,
    operation_timeout: duration,
    sentinel: {
      type: 'object',
      additionalProperties: false,
      required: ['endpoints', 'service_name'],
      properties: {
        endpoints: { ...stringList, maxItems: 16 },
        service_name: name,
        sentinel_username: text,
        sentinel_password: text,
        redis_username: text,
        redis_password: text,
        discovery_timeout: { ...duration, default: '5s' },
        tls: { type: 'boolean', description: 'Use TLS whatever the endpoints say.' },
        tls_insecure: { type: 'boolean', description: 'Only `false`: certificates are always checked.' }
      }
    },
    cluster: {
      type: 'object',
      additionalProperties: false,
      required: ['nodes'],
      properties: { nodes: stringList }
    }
  }
} as const
