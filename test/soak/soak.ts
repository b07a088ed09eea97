import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { until } from '../support/proxy.js'
import { Audit } from './audit.js'
import { dice, fillEstimate, planCall } from './calls.js'
import { makeCall } from './client.js'
import { DISRUPTIONS } from './disruptions.js'
import { TENANTS } from './gateway-file.js'
import { startRig } from './rig.js'
import { SCENES } from './scenes.js'

const CALLS_AT_ONCE = 96
const ORPHANS = 20
const RUSH_PER_GATEWAY = 16
const SETTLING_MS = 30_000
/** Compiled code still grows after the first round, and one shared buffer of 4 MiB is made at its first use. */
const MOST_GROWTH = { heapBytes: 3e6, bufferBytes: 5e6 }

class Soak {
  faults = {}
  problems = []
  /** For each gateway, what it held after each round. */
  heaps = {}
  agent = new http.Agent({ keepAlive: true, timeout: 30_000 })

  constructor(rig, seed) {
    Object.assign(this, { rig, seed })
  }

  plan(gateways, scene) {
    const call = planCall(this.seed, this.rig.calls.size, gateways, scene)
    this.rig.calls.set(call.id, call)
    this.count(call.scene.name)
    return call
  }

  count(kind) {
    this.faults[kind] = (this.faults[kind] ?? 0) + 1
  }

  async killReplica() {
    const { doomed, upstream } = this.rig
    const calls = Array.from({ length: ORPHANS }, () => this.plan([doomed], SCENES['replica killed']))
    const made = calls.map((call) => makeCall(call, this.agent))
    await until(() => calls.every(({ id }) => upstream.books.has(id)), 90_000)
    await Promise.all([doomed.kill(), ...made])
  }

  /** More calls at once than the tenant's pot can hold, and as many again for what they gave back. */
  async rush(tenant) {
    const call = (gateway) => {
      const planned = Object.assign(this.plan([gateway], SCENES['rush on a budget']), { tenant })
      fillEstimate(planned)
      return makeCall(planned, this.agent)
    }
    const wave = this.rig.gateways.flatMap((gateway) => Array(RUSH_PER_GATEWAY).fill(gateway))
    await Promise.all(wave.map(call))
    await Promise.all(wave.map(call))
  }

  /** Each kind of disruption comes once, at a seeded point of its own stretch of the calls. */
  async round(number, size) {
    const { calls, gateways } = this.rig
    const first = calls.size
    const caller = async () => {
      while (calls.size < first + size) await makeCall(this.plan(gateways), this.agent)
    }
    const disrupt = async () => {
      const { below } = dice(this.seed, `round ${number}`)
      const kinds = Object.entries(DISRUPTIONS)
      for (const [index, [kind, inject]] of kinds.entries()) {
        const due = first + (size * (index + below(100) / 100)) / (kinds.length + 1)
        await until(() => calls.size >= due, 600_000)
        await inject(this.rig, number)
        this.count(kind)
      }
    }
    // In an outage the replica that fails open would spend the pot, and the store would have nothing to decide.
    const rushed = this.rush(TENANTS[number % TENANTS.length])
    await Promise.all([rushed.then(disrupt), ...Array.from({ length: CALLS_AT_ONCE }, caller)])
    await until(() => this.rig.upstream.openCalls() === 0, SETTLING_MS).catch(() =>
      this.problems.push(`${this.rig.upstream.openCalls()} upstream calls were never cancelled`)
    )
    for (const { name, probe } of gateways) (this.heaps[name] ??= []).push(await probe())
  }

  /** Settlements may still be on their way, so only a difference that stays is a fault. */
  async audit() {
    for (const deadline = Date.now() + SETTLING_MS; ; await sleep(500)) {
      const records = await this.rig.records()
      const audit = await new Audit(this.rig).run(records)
      if (audit.problems.length === 0 || Date.now() > deadline) return { ...audit, records: records.length }
    }
  }

  checkHeaps() {
    for (const [name, sizes] of Object.entries(this.heaps)) {
      for (const [kind, most] of Object.entries(MOST_GROWTH)) {
        const growth = sizes.at(-1)[kind] - sizes[0][kind]
        if (growth > most) this.problems.push(`${name}: ${kind} grew by ${growth}`)
      }
    }
  }

  async checkSockets() {
    const { gateways, upstream, store } = this.rig
    this.agent.destroy()
    for (const { name, probe } of gateways) {
      let ports
      const areClosed = async () => {
        upstream.closeIdleConnections()
        ports = (await probe()).peerPorts
        // One connection for commands, and one for pub/sub.
        return ports.length <= 2 && ports.every((port) => port === store.port)
      }
      await until(areClosed, SETTLING_MS).catch(() =>
        this.problems.push(`${name}: ${ports.length} sockets are left`)
      )
    }
  }

  async checkShutdown(auditedRecords) {
    for (const { name, stop } of this.rig.gateways) {
      const code = await stop()
      if (code !== 0) this.problems.push(`${name}: it exited with ${code}`)
    }
    const late = (await this.rig.records()).length - auditedRecords
    if (late !== 0) this.problems.push(`${late} records came after the audit`)
  }
}

/** Runs the soak and gives its figures. It has passed if `problems` is empty. */
export async function soak(t, { seed, calls, rounds, onRound }) {
  const rig = await startRig(t)
  const run = new Soak(rig, seed)
  t.teardown(() => run.agent.destroy())
  await run.killReplica()
  for (let round = 1; round <= rounds; round++) {
    await run.round(round, Math.ceil(calls / rounds))
    onRound?.({ round, calls: rig.calls.size, heaps: run.heaps })
  }
  const { problems, tokens, records } = await run.audit()
  run.checkHeaps()
  await run.checkSockets()
  await run.checkShutdown(records)
  return {
    calls: rig.calls.size,
    requests: [...rig.calls.values()].reduce((sum, { requests }) => sum + requests, 0),
    forwarded: rig.upstream.books.size,
    records,
    faults: run.faults,
    heaps: run.heaps,
    tokens,
    problems: [...run.problems, ...problems]
  }
}
