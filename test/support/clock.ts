/** A clock that moves only when the test says so. */
export function manualClock(startsAt = Date.UTC(2030, 0, 15, 12)) {
  let elapsed = 0
  const timers = new Set()
  return {
    now: () => elapsed,
    wallNow: () => startsAt + elapsed,
    after(delayMs, callback) {
      const timer = { due: elapsed + delayMs, delayMs, callback }
      timers.add(timer)
      return () => timers.delete(timer)
    },
    pendingTimers: () => timers.size,
    hasTimer: (...delays) => [...timers].some(({ delayMs }) => delays.includes(delayMs)),
    advance(ms) {
      const until = elapsed + ms
      for (;;) {
        const next = [...timers].filter(({ due }) => due <= until).sort((a, b) => a.due - b.due)[0]
        if (!next) break
        timers.delete(next)
        elapsed = Math.max(elapsed, next.due)
        next.callback()
      }
      elapsed = until
    }
  }
}
