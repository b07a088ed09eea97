import { LedgerError } from '../ledger/ledger.js'

/** Any other error is a bug, and must not be taken for an outage. */
export function asLedgerError(error: unknown): LedgerError {
  if (error instanceof LedgerError) return error
  throw error
}

/** A store that holds a format we do not know is up, so failing open would last for ever. */
export function mayFailOpen(failsOpen: boolean, { fault }: LedgerError): boolean {
  return failsOpen && fault !== 'configuration_mismatch'
}
