import { pluginOptions } from '../options.js'

const { subject, attributes, onUsage, registry, redis, clock } = pluginOptions.properties

export const gatewayOptions = {
  type: 'object',
  additionalProperties: false,
  properties: {
    subject,
    attributes,
    onUsage,
    registry,
    redis,
    clock,
    logger: {},
    trustProxy: {},
    env: { type: 'object' },
    drainTimeoutMs: { type: 'number', minimum: 0, maximum: 86400000 }
  }
} as const
