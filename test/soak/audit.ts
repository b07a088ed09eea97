/** Compares the usage records with the upstream's books, and the ledger and the metrics with the records. */
import { chargeOf, dueFor, estimateOf, TYPES } from './charges.js'
import { BURST, POT, REFILL_PER_SECOND, RULE_NAMES, TENANTS } from './gateway-file.js'

const sum = (items, valueOf) => items.reduce((total, item) => total + Number(valueOf(item)), 0)
const nanosOf = (dollars) => Math.round(dollars * 1e9)
const shareLedger = (one, other) => (one.backend ? other.backend : one === other)
const EXPECTED_ERRORS = /^reload refused|^rate limit store: /

export class Audit {
  problems = []
  tokens = { reported: 0, approximated: 0, lost: 0, countedTwice: 0 }
  #charges = []

  constructor(rig) {
    this.rig = rig
  }

  async run(records) {
    const { calls, gateways } = this.rig
    const recordsOf = new Map(Array.from(calls.keys(), (id) => [id, []]))
    for (const record of records) recordsOf.get(record.model).push(record)
    for (const call of calls.values()) {
      if (call.scene.rule === 'doomed') this.#charges.push({ call, ...estimateOf(call), source: 'orphan' })
      else this.#checkCall(call, recordsOf.get(call.id))
    }
    const onValkey = gateways.find(({ backend }) => backend)
    for (const gateway of [onValkey, ...gateways.filter(({ backend }) => !backend)]) {
      await this.#checkLedger(gateway)
      this.#checkPots(gateway, recordsOf)
    }
    for (const gateway of gateways) {
      this.#checkRequestLimit(gateway)
      await this.#checkMetrics(gateway)
      for (const error of gateway.errors) if (!EXPECTED_ERRORS.test(error)) this.#fault(gateway.name, error)
    }
    return this
  }

  #fault(where, what) {
    this.problems.push(`${where}: ${what}`)
  }

  #same(where, what, found, wanted) {
    if (found !== wanted) this.#fault(where, `${what} is ${found}, not ${wanted}`)
  }

  #tokensWithin(where, what, found, least, most = least) {
    if (found >= least && found <= most) return
    this.tokens.lost += Math.max(0, least - found)
    this.tokens.countedTwice += Math.max(0, found - most)
    this.#fault(where, `${what} is ${found}, not ${least}${most > least ? ` to ${most}` : ''}`)
  }

  #checkCall(call, records) {
    const where = `${call.id} (${call.scene.name}, ${call.api}, ${call.answerCoding}, ${call.gateway.name})`
    const entry = this.rig.upstream.books.get(call.id)
    const [record] = records
    const due = dueFor(call, entry, Number(record?.time ?? call.sentAt))
    const cost = sum(records, ({ cost }) => cost)
    this.#tokensWithin(where, 'the charge', cost, due.least.cost, due.most.cost)
    this.#checkOutcome(where, call, entry, record)
    if (entry) this.#same(where, 'the number of times it was forwarded', entry.arrivals, 1)
    if (entry || record) this.#same(where, 'the number of records', records.length, 1)
    if (!record) return

    this.#same(where, 'the source', record.source, due.source)
    this.#same(where, 'the subject', record.subject, call.tenant)
    this.#same(where, 'the estimate', Number(record.estimate), estimateOf(call).cost)
    if (due.usage) for (const type of TYPES) this.#same(where, type, Number(record[type]), due.usage[type])
    const nanos = nanosOf(record.usd)
    if (!(nanos >= due.least.nanos && nanos <= due.most.nanos)) this.#fault(where, `it cost $${record.usd}`)
    if (due.source !== 'none') this.tokens[due.source] += cost
    this.#charges.push({ ...record, call, nanos })
  }

  #checkOutcome(where, { scene, outcome }, entry, record) {
    const { status, hasLeft, hasHung, isComplete, checksum } = outcome
    const failedOpen = record && record.decision !== 'admitted'
    if (hasHung) return this.#fault(where, 'it hung')
    if (hasLeft) return
    const wasRefused = status === 429 && scene.rule !== 'ample'
    if (wasRefused) return this.#same(where, 'a refused call reaching the upstream', Boolean(entry), false)
    if (!scene.statuses.includes(status) && !(failedOpen && status === 200))
      return this.#fault(where, `the status is ${status}`)
    if (entry?.ending === 'reported')
      this.#same(where, 'the checksum', isComplete && checksum, entry.checksum)
    if (scene.upstream.startsWith('cut') && status === 200)
      this.#same(where, 'a cut answer looking complete', isComplete, false)
  }

  async #checkLedger(gateway) {
    const charges = this.#charges.filter(({ call }) => shareLedger(gateway, call.gateway))
    for (const rule of RULE_NAMES) {
      for (const subject of TENANTS) {
        const own = charges.filter(({ call }) => call.scene.rule === rule && call.tenant === subject)
        this.#checkBudgets(
          `${gateway.name}, ${rule}, ${subject}`,
          own,
          await gateway.admin('read', { rule, key: { subject } })
        )
      }
    }
  }

  #checkBudgets(where, charges, answer) {
    if (answer.status !== 200) return this.#fault(where, answer.text)
    const { budgets } = answer.json()
    const used = Object.fromEntries(budgets.map(({ name, used }) => [name, used]))
    const cost = sum(charges, ({ cost }) => cost)
    for (const { name, held } of budgets) this.#same(where, `what ${name} holds`, held, 0)
    this.#tokensWithin(where, 'the window', used.window, cost)
    const refilled = this.#refilled()
    if (!(used.bucket <= cost && used.bucket >= cost - refilled))
      this.#fault(
        where,
        `the bucket has given ${used.bucket}, not ${cost} less at most ${refilled} of refill`
      )
    this.#same(
      where,
      'the money',
      nanosOf(used.money),
      sum(charges, ({ nanos }) => nanos)
    )
    this.#same(
      where,
      'the number of calls',
      used.calls,
      sum(charges, ({ source }) => source !== 'none')
    )
    this.#same(where, 'the number of slots taken', used.slots + (used.turn ?? 0), 0)
  }

  #refilled() {
    return Math.ceil(((Date.now() - this.rig.startedAt) / 1000) * REFILL_PER_SECOND)
  }

  /** By the upstream's books, each pot that was rushed is used up and not overspent. */
  #checkPots(gateway, recordsOf) {
    const { calls, upstream } = this.rig
    const billed = ({ id }) => (upstream.books.has(id) ? chargeOf(upstream.books.get(id).usage).cost : 0)
    const failedOpen = ({ id, gateway }) =>
      gateway.backend?.on_failure === 'open' &&
      recordsOf.get(id).some(({ decision }) => decision !== 'admitted')
    const rushed = [...calls.values()].filter(
      (call) => call.scene.rule === 'scarce' && shareLedger(gateway, call.gateway)
    )
    for (const subject of new Set(rushed.map(({ tenant }) => tenant))) {
      const where = `${gateway.name}, the pot of ${subject}`
      const own = rushed.filter(({ tenant }) => tenant === subject)
      const served = sum(own, billed)
      const admitted = served - sum(own.filter(failedOpen), billed)
      if (admitted > POT) this.#fault(where, `${admitted} tokens were served, past its ${POT}`)
      // What is left may be too little for a call.
      if (served < POT * 0.8) this.#fault(where, `only ${served} of its ${POT} tokens were served`)
      if (!own.some(({ outcome }) => outcome.status === 429)) this.#fault(where, 'no call was refused')
    }
  }

  /** A request whose client left, or that failed open, may not have been counted. */
  #checkRequestLimit(gateway) {
    const own = [...this.rig.calls.values()].filter((call) => call.gateway === gateway)
    const told = own.map(({ outcome }) => outcome.requestsLeft).filter(Boolean)
    const taken = BURST - told.reduce((least, left) => Math.min(least, left), BURST)
    const [least, most] = [Math.max(1, told.length - this.#refilled()), sum(own, ({ requests }) => requests)]
    if (!(taken >= least && taken <= most))
      this.#fault(gateway.name, `rate_limit has counted ${taken} requests, not ${least} to ${most}`)
  }

  async #checkMetrics(gateway) {
    const metric = await gateway.metrics()
    const own = this.#charges.filter(({ call }) => call.gateway === gateway)
    const same = (name, wanted, label) =>
      this.#same(gateway.name, `${name} ${label ?? ''}`, metric(name, label), wanted)
    const tokens = (name) => metric(`tokens_${name}_total`)
    for (const type of TYPES)
      same(
        'usage_tokens_total',
        sum(own, (record) => record[type]),
        `type="${type}"`
      )
    same(
      'usage_missing_total',
      sum(own, ({ source }) => source === 'approximated')
    )
    same(
      'tokens_reconciled_total',
      sum(own, ({ decision, cost }) => (decision === 'admitted' ? cost : 0))
    )
    same('tokens_reconciled_total', tokens('reserved') - tokens('refunded') + tokens('overage'))
    same('reservations_total', metric('requests_total', 'result="admitted"'), 'result="reconciled"')
    // A replica's gauge is what it last saw of the fleet. The ledger's own word is checked above.
    if (!gateway.backend) same('reservations_active', 0)
  }
}
