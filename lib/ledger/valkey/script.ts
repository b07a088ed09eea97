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
  'other-operations',
  'batch'
]

const CONSTANTS = /^ *local ([A-Z][A-Z\d_, ]*) = (.*)$/

/**
 * Puts the value of each `local IN_CAPITALS` where it is used. Lua has no constants: it would read a variable each
 * time, and in every call of the script tie that variable to each function that uses it.
 */
function inlineConstants(source: string): string {
  const values = new Map<string, string>()
  const inline = (code: string): string => code.replace(/'.*?'|\w+/g, (word) => values.get(word) ?? word)
  return source.replace(/.+/g, (line) => {
    const [, names, literals] = CONSTANTS.exec(line) ?? []
    if (!names) return inline(line)
    const parts = inline(literals!).split(', ')
    names.split(', ').forEach((name, index) => values.set(name, `(${parts[index]})`))
    return ''
  })
}

export const SCRIPT = inlineConstants(
  PARTS.map((part) => readFileSync(new URL(`lua/${part}.lua`, import.meta.url), 'utf8')).join('\n')
)
export const SCRIPT_SHA = hash('sha1', SCRIPT)

/** The script takes and gives doubles, which need no parsing and keep every safe integer and fraction exact. */
export function packWords(...lists: (readonly number[])[]): Buffer {
  const bytes = Buffer.allocUnsafe(lists.reduce((length, words) => length + words.length * 8, 0))
  const view = viewOf(bytes)
  let offset = 0
  for (const words of lists) {
    for (let i = 0; i < words.length; i++, offset += 8) view.setFloat64(offset, words[i]!, true)
  }
  return bytes
}

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length)

/** Reads what the script packed. */
export class Reply {
  private offset = 0
  private readonly view: DataView
  readonly isApplied: boolean
  /** The server's clock, in milliseconds since the Unix epoch. */
  readonly now: number

  constructor(bytes: Buffer) {
    this.view = viewOf(bytes)
    this.isApplied = this.nextFlag()
    this.now = this.next()
  }

  next(): number {
    const value = this.view.getFloat64(this.offset, true)
    this.offset += 8
    return value
  }

  nextFlag(): boolean {
    return this.next() === 1
  }
}
