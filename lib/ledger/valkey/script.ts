import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'

/** Each file sees the locals of those before it. */
const PARTS = [
  'session',
  'storage',
  'leases',
  'algorithms',
  'sliding-window',
  'token-bucket',
  'calendar',
  'concurrency',
  'budget',
  'account',
  'operations',
  'batch'
]

export const SCRIPT = PARTS.map((part) =>
  readFileSync(new URL(`lua/${part}.lua`, import.meta.url), 'utf8')
).join('\n')
export const SCRIPT_SHA = hash('sha1', SCRIPT)

/** Reads what the script packed: doubles, which keep every safe integer and fraction exact. */
export class Reply {
  private offset = 0
  readonly isApplied: boolean
  /** The server's clock, in milliseconds since the Unix epoch. */
  readonly now: number

  constructor(private readonly bytes: Buffer) {
    this.isApplied = this.nextFlag()
    this.now = this.next()
  }

  next(): number {
    const value = this.bytes.readDoubleLE(this.offset)
    this.offset += 8
    return value
  }

  nextFlag(): boolean {
    return this.next() === 1
  }
}
