import type { Tally } from '../tally.js'
import type { Framing } from './framing.js'
import { Scanner } from './scanner.js'

/** One JSON object, or a stream of them: in an array, as Gemini sends it, or one after another. */
export class JsonFraming implements Framing {
  readonly #scanner: Scanner
  readonly #isArray: boolean

  constructor(tally: Tally, { isArray }: { isArray: boolean }) {
    this.#scanner = new Scanner((findings) => tally.add(findings, false), tally)
    this.#isArray = isArray
  }

  get streamed(): boolean {
    return this.#isArray || this.#scanner.objects > 1
  }

  write(bytes: Buffer): void {
    this.#scanner.write(bytes)
  }

  end(): void {
    this.#scanner.end()
  }
}
