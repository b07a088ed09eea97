/** The entities of Kong's declarative format. */
import { headerName } from '../common.js'
import {
  anchorHolders,
  children,
  flag,
  hostAndPort,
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
  unsupported,
  weight
} from './common.js'

const notes = { _comment: ignored, _ignore: ignored } as const
const metadata = { id: line, tags: texts, created_at: ignored, updated_at: ignored, ...notes } as const

const reference = {
  description: 'The name or id of another entity.',
  anyOf: [
    text,
    {
      type: 'object',
      minProperties: 1,
      properties: { id: text, name: text, username: text, custom_id: text }
    }
  ]
} as const

const references = { type: 'array', items: reference } as const
const timeout = { ...milliseconds, default: 60000 } as const

const otherCredentials = {
  acls: unsupported('access control lists'),
  jwt_secrets: unsupported('JWT credentials'),
  basicauth_credentials: unsupported('basic-auth credentials'),
  hmacauth_credentials: unsupported('hmac-auth credentials'),
  oauth2_credentials: unsupported('OAuth 2 credentials'),
  mtls_auth_credentials: unsupported('mtls-auth credentials')
} as const

export const kongFile = {
  type: 'object',
  additionalProperties: false,
  required: ['_format_version'],
  patternProperties: anchorHolders,
  properties: {
    _format_version: { type: 'string', enum: ['1.1', '2.1', '3.0'] },
    services: children,
    routes: children,
    upstreams: children,
    targets: children,
    consumers: children,
    consumer_groups: children,
    keyauth_credentials: children,
    plugins: children,
    ...notes,
    _transform: ignored,
    _workspace: ignored,
    _konnect: ignored,
    _info: {
      type: 'object',
      additionalProperties: false,
      properties: { select_tags: ignored, defaults: unsupported("decK's defaults") }
    },
    _plugin_configs: unsupported("decK's shared plugin configs (YAML anchors do the same)"),
    certificates: unsupported('certificates'),
    ca_certificates: unsupported('CA certificates (set NODE_EXTRA_CA_CERTS)'),
    snis: unsupported('SNIs'),
    vaults: unsupported('vaults other than env'),
    keys: unsupported('keys'),
    key_sets: unsupported('key sets'),
    filter_chains: unsupported('WebAssembly filters'),
    partials: unsupported('partials'),
    custom_entities: unsupported('custom entities'),
    licenses: unsupported('licenses'),
    rbac_roles: unsupported('RBAC roles'),
    ...otherCredentials
  }
} as const

const service = {
  type: 'object',
  additionalProperties: false,
  properties: {
    name: text,
    url: { ...text, description: 'Sets protocol, host, port and path at once.' },
    protocol: { type: 'string', enum: ['http', 'https'], default: 'http' },
    host: hostName,
    port: { ...port, default: 80 },
    path,
    enabled: on,
    retries: { type: 'integer', minimum: 0, maximum: 32767, default: 5 },
    connect_timeout: timeout,
    read_timeout: { ...timeout, description: 'The longest silence of the upstream, in milliseconds.' },
    write_timeout: { ...milliseconds, description: 'Not used: read_timeout also bounds a stalled write.' },
    tls_verify: on,
    routes: children,
    plugins: children,
    ...metadata,
    tls_verify_depth: unsupported('a limit on the certificate chain'),
    tls_sans: unsupported('extra certificate names'),
    client_certificate: unsupported('client certificates'),
    ca_certificates: kongFile.properties.ca_certificates,
    filter_chains: kongFile.properties.filter_chains
  }
} as const

const route = {
  type: 'object',
  additionalProperties: false,
  properties: {
    name: text,
    service: reference,
    paths: {
      type: 'array',
      items: { type: 'string', pattern: '^[/~]', expected: 'a path that starts with /, or ~ and a regex' }
    },
    methods: { type: 'array', items: method },
    hosts: {
      type: 'array',
      items: {
        type: 'string',
        pattern: '^(\\*\\.[\\w.-]+|[\\w.-]+(\\.\\*)?|\\[[0-9A-Fa-f:.]+\\])(:\\d{1,5})?$',
        expected: 'a host such as example.com, *.example.com or example.*, with or without a port'
      }
    },
    headers: { type: 'object', propertyNames: headerName, additionalProperties: { ...texts, minItems: 1 } },
    strip_path: on,
    preserve_host: off,
    regex_priority: { type: 'integer', default: 0 },
    protocols: { type: 'array', minItems: 1, items: { type: 'string', enum: ['http', 'https'] } },
    https_redirect_status_code: { type: 'integer', enum: [426, 301, 302, 307, 308], default: 426 },
    request_buffering: flag,
    response_buffering: flag,
    plugins: children,
    ...metadata,
    path_handling: unsupported('path_handling v1', 'v0'),
    expression: unsupported('the expressions router'),
    priority: unsupported('the expressions router', 0),
    snis: unsupported('routing by SNI'),
    sources: unsupported('stream routes'),
    destinations: unsupported('stream routes'),
    filter_chains: kongFile.properties.filter_chains
  }
} as const

const upstream = {
  type: 'object',
  additionalProperties: false,
  required: ['name'],
  patternProperties: { '^(hash_|sticky_sessions_)': {} },
  properties: {
    name: text,
    targets: children,
    host_header: hostAndPort,
    algorithm: { ...text, default: 'round-robin' },
    hash_on: { ...text, default: 'none' },
    healthchecks: { type: 'object', description: 'Only with every check off.' },
    slots: ignored,
    use_srv_name: ignored,
    ...metadata,
    client_certificate: service.properties.client_certificate
  }
} as const

const target = {
  type: 'object',
  additionalProperties: false,
  required: ['target'],
  properties: {
    target: hostAndPort,
    weight: { ...weight, default: 100 },
    upstream: reference,
    ...metadata,
    failover: unsupported('failover targets', false)
  }
} as const

const consumer = {
  type: 'object',
  additionalProperties: false,
  properties: {
    username: line,
    custom_id: line,
    keyauth_credentials: children,
    groups: references,
    plugins: children,
    ...metadata,
    ...otherCredentials
  }
} as const

const consumerGroup = {
  type: 'object',
  additionalProperties: false,
  required: ['name'],
  properties: { name: line, consumers: references, plugins: children, ...metadata }
} as const

const credential = {
  type: 'object',
  additionalProperties: false,
  required: ['key'],
  properties: {
    key: {
      type: 'string',
      pattern: '^[^\\x00-\\x20\\x7f]([^\\x00-\\x1f\\x7f]*[^\\x00-\\x20\\x7f])?$',
      expected: 'a key on one line, not empty, with no space at either end'
    },
    consumer: reference,
    ...metadata,
    ttl: unsupported('keys that expire', 0)
  }
} as const

const plugin = {
  type: 'object',
  additionalProperties: false,
  required: ['name'],
  properties: {
    name: text,
    config: { type: 'object' },
    enabled: on,
    protocols: texts,
    service: reference,
    route: reference,
    consumer: reference,
    consumer_group: reference,
    instance_name: ignored,
    ...metadata,
    ordering: unsupported('changing the order of plugins'),
    condition: unsupported('plugin conditions'),
    partials: kongFile.properties.partials,
    _config: kongFile.properties._plugin_configs
  }
} as const

/** By the name of the list that holds them. */
export const kongEntities = {
  services: service,
  routes: route,
  upstreams: upstream,
  targets: target,
  consumers: consumer,
  consumer_groups: consumerGroup,
  keyauth_credentials: credential,
  plugins: plugin
} as const
