// What every ledger must do. `openLedger(t)` resolves to `{ ledger, clock }`, with a new manual clock that
// the ledger takes its time from, and closes the ledger when `t` ends.
import { fixture } from './fixture.js'
import { accountRules } from './rules/accounts.js'
import { admissionRules } from './rules/admission.js'
import { calendarRules } from './rules/calendar.js'
import { capRules } from './rules/caps.js'
import { concurrencyRules } from './rules/concurrency.js'
import { enforcementRules } from './rules/enforcement.js'
import { settlementRules } from './rules/settlement.js'
import { slidingWindowRules } from './rules/sliding-window.js'
import { tokenBucketRules } from './rules/token-bucket.js'

export { matchesReference } from './model.js'

const TOPICS = {
  admission: admissionRules,
  enforcement: enforcementRules,
  settlement: settlementRules,
  'sliding window': slidingWindowRules,
  'token bucket': tokenBucketRules,
  calendar: calendarRules,
  concurrency: concurrencyRules,
  accounts: accountRules,
  caps: capRules
}

/** `includes(topic)` narrows the suite for a cluster, whose caps hold per partition. */
export async function conformance(t, openLedger, includes = () => true) {
  for (const [topic, declare] of Object.entries(TOPICS).filter(([name]) => includes(name))) {
    const rules = []
    const rule = (title, check) => rules.push({ title, check })
    rule.forEach = (algorithms, title, check) => {
      for (const algorithm of algorithms)
        rule(`${title} (${algorithm.kind})`, (t, f) => check(t, f, algorithm))
    }
    declare(rule)
    await t.test(topic, async (t) => {
      for (const { title, check } of rules)
        await t.test(title, async (t) => check(t, fixture(await openLedger(t))))
    })
  }
}
