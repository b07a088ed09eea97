import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import * as schemas from '../../schemas/admin.js'
import type { PraxisControl } from '../control/control.js'
import type { OverrideChange, UsageChange } from '../control/types.js'
import { LedgerError } from '../ledger/ledger.js'
import type { Activity } from './activity.js'

const BODY_LIMIT_BYTES = 65_536

/** All are POST: a key belongs in a body, because URLs end up in access logs. */
const OPERATIONS = [
  ['/read', 'read', schemas.budgetQuery],
  ['/reset', 'reset', schemas.budgetQuery],
  ['/set-usage', 'setUsage', schemas.usageChange],
  ['/set-override', 'setOverride', schemas.overrideChange],
  ['/remove-override', 'removeOverride', schemas.budgetQuery]
] as const

/** Adds the JSON routes to a scope of their own, whose settings it replaces. */
export function addApi(app: FastifyInstance, praxis: PraxisControl, activity: Activity): void {
  // `praxis` checks bodies against these schemas. Fastify would drop a misspelt field and read null as 0.
  app.setValidatorCompiler(() => () => true)
  app.setSerializerCompiler(() => (data) => JSON.stringify(data))
  // JSON alone, which no HTML form can send.
  app.removeAllContentTypeParsers()
  app.addContentTypeParser(
    'application/json',
    { parseAs: 'string' },
    app.getDefaultJsonParser('error', 'ignore')
  )
  app.setErrorHandler(sendError)

  const config = { praxis: false } as const
  const answers = (success: object): object => ({ 200: success, default: schemas.adminError })

  app.get('/rules', { config, schema: { response: answers(schemas.ruleList) } }, () => ({
    rules: praxis.rules()
  }))
  app.get<{ Querystring: { rule?: string } }>(
    '/activity',
    { config, schema: { querystring: schemas.activityQuery, response: answers(schemas.activityReport) } },
    (request) => activity.report(request.query.rule)
  )
  for (const [url, method, body] of OPERATIONS) {
    app.post<{ Body: UsageChange & OverrideChange }>(
      url,
      { config, bodyLimit: BODY_LIMIT_BYTES, schema: { body, response: answers(schemas.keyReport) } },
      (request) => praxis[method](request.body, { via: 'admin_api', request_id: request.id })
    )
  }
}

/** A refusal may quote the key, so it goes to the client and not to the log. */
function sendError(error: FastifyError, request: FastifyRequest, reply: FastifyReply): FastifyReply {
  const { code = 'PRAXIS_REFUSED', statusCode = 500, message } = error
  if (error instanceof LedgerError) {
    const doubt = error.unconfirmed ? ' A change may still have been applied: look the key up again.' : ''
    return reply.code(503).send({ code: 'PRAXIS_STORE_FAILED', message: `${message}.${doubt}` })
  }
  if (statusCode >= 400 && statusCode < 500) {
    return reply.code(statusCode).send({ code, message })
  }
  request.log.error({ err: error }, 'the admin API failed')
  return reply.code(500).send({ code: 'PRAXIS_INTERNAL', message: 'The admin API failed. The log says why.' })
}
