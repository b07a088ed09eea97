import { readFile } from 'node:fs/promises'
import { METHODS } from 'node:http'
import { isIP } from 'node:net'
import type { InjectOptions } from 'fastify'
import { headerName } from '../../../schemas/common.js'
import { explain } from '../explain.js'
import { loadAndWarn, readArguments, UsageError, type Command } from './command.js'

export const explainCommand: Command = {
  help: `Usage: praxis-gateway explain FILE [options]

Shows the route, rule, key parts, estimate and budgets that a request would meet on empty budgets.
It connects to nothing, and never prints a key.

  --path PATH           The request's path (/v1/chat/completions)
  -X, --method METHOD   Its method (POST)
  -H, --header LINE     A header, as "name: value"; may be repeated
  -d, --body TEXT       Its body, or @FILE to read one
  --consumer NAME       The consumer that sends it, in place of a key
  --ip ADDRESS          The client's address (127.0.0.1)
  --listener NAME       The listener of a Praxis file (the first)`,

  async run(args) {
    const { file, values } = readArguments(args, {
      path: { type: 'string', default: '/v1/chat/completions' },
      method: { type: 'string', short: 'X', default: 'POST' },
      header: { type: 'string', short: 'H', multiple: true, default: [] },
      body: { type: 'string', short: 'd' },
      consumer: { type: 'string' },
      ip: { type: 'string', default: '127.0.0.1' },
      listener: { type: 'string' }
    })
    const method = values.method.toUpperCase()
    if (!METHODS.includes(method)) throw new UsageError('--method takes an HTTP method, such as POST')
    if (!values.path.startsWith('/')) throw new UsageError('--path takes a path that starts with /')
    if (!isIP(values.ip)) throw new UsageError('--ip takes an IP address')
    const payload = values.body?.startsWith('@') ? await readFile(values.body.slice(1)) : values.body
    const headers = {
      ...(payload && { 'content-type': 'application/json' }),
      ...Object.fromEntries(values.header.map(readHeader))
    }

    const { description } = await loadAndWarn(file)
    const consumer = description.consumers.find(({ identity }) => identity.subject === values.consumer)
    if (values.consumer !== undefined && !consumer)
      throw new UsageError('--consumer takes the username of a consumer in the file')
    const names = description.listeners.map(({ name }) => name)
    const listenerIndex = names.indexOf(values.listener ?? names[0]!)
    if (listenerIndex < 0) throw new UsageError(`--listener takes one of: ${names.join(', ')}`)

    const request = { method, url: values.path, headers, payload, remoteAddress: values.ip } as InjectOptions
    const listener = listenerIndex === 0 ? undefined : values.listener
    console.log((await explain(description, { request, consumer, listener })).join('\n'))
    return 0
  }
}

function readHeader(line: string): [name: string, value: string] {
  const colon = line.indexOf(':')
  const name = line.slice(0, Math.max(0, colon)).toLowerCase()
  if (!new RegExp(headerName.pattern).test(name)) throw new UsageError('--header takes "name: value"')
  return [name, line.slice(colon + 1).trim()]
}
