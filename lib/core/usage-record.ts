import type { TokenLimitConfig } from '../config/token-limit.js'
import type { Attributes } from './call.js'
import type { StreamEntry } from '../ledger/ledger.js'
import type { Usage } from '../usage/usage.js'

/** `bypassed` and `unconfirmed` calls were let in while the store was down. */
export type Decision = 'admitted' | 'soft_over_quota' | 'shadow_denied' | 'bypassed' | 'unconfirmed'

/** What one forwarded call used and cost. */
export interface UsageRecord extends Usage {
  /** When it settled, in milliseconds since the Unix epoch. */
  readonly time: number
  readonly request_id: string
  readonly filter: string
  readonly rule: string
  readonly model: string | undefined
  /** The weighted tokens reserved at admission. */
  readonly estimate: number
  /** The weighted tokens charged. */
  readonly cost: number
  /** US dollars, where the filter has prices and the model is among them. */
  readonly usd: number | undefined
  readonly decision: Decision
  /** Where the counts come from. With `none`, the call failed and cost nothing. */
  readonly source: 'reported' | 'approximated' | 'none'
  readonly subject: string | undefined
  readonly attributes: Attributes
}

/** Clients choose the model's name, and perhaps the request id. */
const LONGEST_STORED_TEXT = 256

/** The field names and their formats are stored, so they never change. */
export function toStreamEntry(
  { subject, attributes, model, usd, request_id, ...figures }: UsageRecord,
  { stream, maxLength, identity }: NonNullable<TokenLimitConfig['records']>
): StreamEntry {
  const fields: Record<string, string> = { request_id: request_id.slice(0, LONGEST_STORED_TEXT) }
  for (const [name, value] of Object.entries(figures)) fields[name] = String(value)
  if (model !== undefined) fields.model = model.slice(0, LONGEST_STORED_TEXT)
  if (usd !== undefined) fields.usd = usd.toFixed(9)
  if (identity) {
    if (subject !== undefined) fields.subject = subject
    fields.attributes = JSON.stringify(attributes)
  }
  return { stream, maxLength, fields }
}
