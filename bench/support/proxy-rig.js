// Puts one load through several gateways, each in its own process, and makes a case's sides of them.
//
//   setup: () => compare(smallJson(), { us: gateway('limited', { filters }), peer: gateway('bare') }, CPU)
//
// A gateway is { module, name, options }: the export `name` of `module` is called with `options` and the
// `upstream` URL, and resolves to { app, counted }. `counted()` gives the tokens that it has charged so far.
// A load may instead have `countedIn(head)`, which reads that from the head of an answer.
// Give a gateway `countsNothing: true` if it has no limiter, and `load` if it gets a load of its own.
import { fork, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { startTraffic } from './traffic.js'

/** A gateway of gateways.js. */
export function gateway(name, options) {
  const module = new URL('gateways.js', import.meta.url).href
  return { module, name, options, countsNothing: name === 'bare' }
}

/** `ask` takes a question of gateway-process.js. */
export async function startGateway({ module, name, options }, upstream) {
  const child = fork(new URL('gateway-process.js', import.meta.url), { execArgv: ['--expose-gc'] })
  child.send({ module, name, options: { ...options, upstream } })
  const onExit = () => {
    throw new Error(`The gateway "${name}" has stopped`)
  }
  child.on('exit', onExit)
  const nextMessage = async () => (await once(child, 'message'))[0]
  return {
    pid: child.pid,
    port: await nextMessage(),
    ask(question) {
      child.send(question)
      return nextMessage()
    },
    stop: () => child.off('exit', onExit).disconnect()
  }
}

/** Microseconds of the gateway's CPU for each call, its garbage collection included. */
export const CPU = ({ cpuMicros, calls }) => cpuMicros / calls
export const CALLS_PER_SECOND = ({ elapsedMs, calls }) => (calls * 1000) / elapsedMs
/** The median, in microseconds. */
export const FIRST_BYTE = ({ firstBytes }) => firstBytes.sort((a, b) => a - b)[firstBytes.length >> 1] * 1000

/**
 * Keeps this process and the gateways on one core, where there is `taskset`. Across cores, the kernel's work to
 * wake the other end is charged to the gateway, and varies with timing by more than a limiter costs.
 */
function shareOneCore(sides) {
  const cores = spawnSync('taskset', ['-cp', process.pid], { encoding: 'utf8' }).stdout
  const core = /(\d+)\s*$/.exec(cores ?? '')?.[1]
  if (core) for (const { pid } of [process, ...sides]) spawnSync('taskset', ['-acp', core, pid])
}

async function startSide(spec, load) {
  const traffic = await startTraffic()
  const { pid, port, ask, stop } = await startGateway(spec, traffic.upstream)
  const send = await traffic.open(port, load.pace.connections)
  for (const step of load.lighter ? [load.lighter, load] : [load]) {
    traffic.use(step)
    await send(step.pace.warmUp)
  }

  let probes = 0
  async function counted() {
    if (!load.countedIn) return ask('tokens')
    await send(1)
    return load.countedIn(traffic.lastHead()) - ++probes * load.tokens
  }

  return {
    pid,
    send,
    read: async () => ({ cpuMicros: await ask('cpuMicros'), tokens: await counted() }),
    stop() {
      stop()
      traffic.close()
    }
  }
}

/** The sides take turns in slices of under a tenth of a second, so that a busy spell of the machine slows them alike. */
async function runRound(sides, { calls, slices }) {
  const rounds = []
  for (const side of sides) rounds.push({ side, before: await side.read(), elapsedMs: 0, firstBytes: [] })
  for (let slice = 0; slice < slices; slice++) {
    for (const round of slice % 2 ? rounds.toReversed() : rounds) {
      const start = performance.now()
      round.firstBytes.push(...(await round.side.send(calls)))
      round.elapsedMs += performance.now() - start
    }
  }
  for (const round of rounds) {
    const after = await round.side.read()
    round.cpuMicros = after.cpuMicros - round.before.cpuMicros
    round.tokens = after.tokens - round.before.tokens
    round.calls = calls * slices
  }
  return rounds
}

/**
 * What a case's `setup` returns. `load.pace` is { connections, calls, warmUp, slices, rehearsals }, with `calls` for one slice.
 * A heavy load has a `lighter` one, whose many calls first get the code compiled as in a long-running gateway.
 * `figure` makes a side's value from its round.
 */
export async function compare(load, gateways, figure, { slices = load.pace.slices ?? 16 } = {}) {
  const specs = Object.entries(gateways)
  const sides = await Promise.all(specs.map(([, spec]) => startSide(spec, spec.load ?? load)))
  // Only now, because starting and warming up are quicker on every core.
  if (figure === CPU) shareOneCore(sides)
  const { calls, rehearsals = 0 } = load.pace
  // The first rounds make V8 compile much again, as the gateways answer their first questions.
  for (let round = 0; round < rehearsals; round++) await runRound(sides, { calls, slices })
  const setup = { tokens: {}, areElsewhere: true, teardown: () => sides.forEach((side) => side.stop()) }
  // The harness asks side by side. The first question of a round runs it for all.
  let unread = []
  specs.forEach(([name, { countsNothing }], index) => {
    setup.tokens[name] = countsNothing ? 0 : load.tokens * calls * slices
    setup[name] = async () => {
      if (!unread[index]) unread = await runRound(sides, { calls, slices })
      const round = unread[index]
      unread[index] = undefined
      return { value: figure(round), tokens: round.tokens }
    }
  })
  return setup
}
