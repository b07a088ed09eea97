// Each runs `work`, which resolves to the tokens that it counted, and gives one side's result for a round.

async function timed(work) {
  const start = performance.now()
  const tokens = await work()
  return { ms: performance.now() - start, tokens }
}

/** `count` things (operations, megabytes) per second. */
export async function throughput(count, work) {
  const { ms, tokens } = await timed(work)
  return { value: (count * 1000) / ms, tokens }
}

/** Elapsed microseconds for each of `count` operations. */
export async function microsEach(count, work) {
  const { ms, tokens } = await timed(work)
  return { value: (ms * 1000) / count, tokens }
}

/** Microseconds of this process's CPU for each of `count` operations. */
export async function cpuMicrosEach(count, work) {
  const start = process.cpuUsage()
  const tokens = await work()
  const { user, system } = process.cpuUsage(start)
  return { value: (user + system) / count, tokens }
}

/** Bytes that stay in use for each of `count` things. What `work` builds must be reachable afterwards. */
export async function heapBytesEach(count, work) {
  const before = bytesInUse()
  const tokens = await work()
  return { value: (bytesInUse() - before) / count, tokens }
}

function bytesInUse() {
  // Typed arrays are freed in the background, and the second collection waits for that.
  globalThis.gc()
  globalThis.gc()
  const { heapUsed, external } = process.memoryUsage()
  return heapUsed + external
}
