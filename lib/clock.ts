// The global of the same name is a getter, which is slower.
import { performance } from 'node:perf_hooks'

/** The source of time, injected so that tests and simulations do not sleep. */
export interface Clock {
  /** Milliseconds that never go back. For durations. */
  now(): number
  /** Milliseconds since the Unix epoch. For calendars and timestamps. */
  wallNow(): number
  /** Calls back after a delay, without keeping the process alive. Returns a function that cancels it. */
  after(delayMs: number, callback: () => void): () => void
}

const LONGEST_TIMER_MS = 2 ** 31 - 1

export const systemClock: Clock = {
  now: () => performance.now(),
  wallNow: () => Date.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS)).unref()
    return () => clearTimeout(timer)
  }
}
