import type { Answer } from '../ledger/ledger.js'

/** Goes on at once with a value, so that the memory backend's path makes no promise. */
export function andThen<T, U>(answer: Answer<T>, next: (value: T) => Answer<U>): Answer<U> {
  return answer instanceof Promise ? answer.then(next) : next(answer)
}
