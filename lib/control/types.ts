import type * as schemas from '../../schemas/admin.js'
import type { Checked, Written } from '../../schemas/types.js'

export type BudgetQuery = Written<typeof schemas.budgetQuery>
export type UsageChange = Written<typeof schemas.usageChange>
export type OverrideChange = Written<typeof schemas.overrideChange>
export type PlainKey = NonNullable<BudgetQuery['key']>

export type RuleSummary = Checked<typeof schemas.ruleSummary>
export type BudgetReading = Checked<typeof schemas.budgetReading>
export type KeyReport = Checked<typeof schemas.keyReport>

/** Goes into the log record of a change as it is: who asked, a ticket number. */
export type ChangeContext = Readonly<Record<string, unknown>>
