/** Replaces ranges of a buffer, given in order, with ASCII text. The result is one new buffer. */
export class Splicer {
  readonly #source: Buffer
  readonly #ranges: number[] = []
  readonly #texts: string[] = []
  #length: number

  constructor(source: Buffer) {
    this.#source = source
    this.#length = source.length
  }

  replace(start: number, end: number, text: string): void {
    this.#ranges.push(start, end)
    this.#texts.push(text)
    this.#length += text.length - (end - start)
  }

  /** The source itself if nothing was replaced. */
  result(): Buffer {
    if (this.#texts.length === 0) return this.#source
    const result = Buffer.allocUnsafe(this.#length)
    let written = 0
    let copied = 0
    this.#texts.forEach((text, index) => {
      written += this.#source.copy(result, written, copied, this.#ranges[2 * index])
      written += result.write(text, written, 'latin1')
      copied = this.#ranges[2 * index + 1]!
    })
    this.#source.copy(result, written, copied)
    return result
  }
}
