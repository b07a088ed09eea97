import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { isScalar, isSeq, LineCounter, type ParsedNode } from 'yaml'
import type { Environment } from '../../config/env.js'
import { formatPath, Place, type Fault, type Path } from '../../config/place.js'
import { TemplatedText } from './deck-templates.js'
import { GatewayFileError, type FileFault } from './faults.js'
import { hasReference, resolveReferences } from './references.js'
import { TextError, YamlTree, type Child } from './yaml-tree.js'

const MAX_FILE_BYTES = 8 * 1024 * 1024

/** Where a key or a provider's credential may stand, even by mistake. */
const SECRET_PATH =
  /^consumers(\[\d+\])?$|credentials|secrets|key_names|headers|\.config(\.(add|replace|append|remove|rename)\b|$)/
const CREDENTIAL_FIELDS = new Set<unknown>(['key', 'consumer', 'id', 'tags', 'ttl'])

/** A gateway file as plain data, and the way back from a path in it to a line and column. */
export class Source {
  readonly value: unknown
  /** Collects the faults of the whole file. */
  readonly place: Place
  private readonly templated: TemplatedText
  private readonly tree: YamlTree
  /** How many of the faults come from filling in variables. They are the first. */
  private readonly referenceFaults: number
  private readonly lines = new LineCounter()
  private readonly searched = new Map<ParsedNode | null, Map<string | number, Child>>()

  static async read(file: string, env: Environment): Promise<Source> {
    return new Source(file, await readText(file), env)
  }

  private constructor(
    private readonly file: string,
    text: string,
    private readonly env: Environment
  ) {
    this.place = new Place(file)
    this.lines.addNewLine(0)
    for (const { index } of text.matchAll(/\n/g)) this.lines.addNewLine(index + 1)

    this.templated = new TemplatedText(text, env)
    const { faults } = this.templated
    if (faults.length > 0)
      throw new GatewayFileError(faults.map(({ offset, message }) => this.faultAt(offset, message)))
    try {
      this.tree = new YamlTree(this.templated.text)
      this.value = this.toValue(this.tree.root, [])
      this.referenceFaults = this.place.faults.length
    } catch (error) {
      if (!(error instanceof TextError)) throw error
      throw new GatewayFileError([this.faultAt(this.templated.writtenOffset(error.offset), error.message)])
    }
  }

  /** In the order of the file. A fault in an anchor is listed once, however often that is used. */
  locate(faults: readonly Fault[]): FileFault[] {
    const distinct = new Map<string, FileFault>()
    for (const fault of faults) {
      const located = this.locateOne(fault)
      const identity = `${located.line}:${located.column}:${String(fault.path.at(-1))}:${located.message}`
      if (!distinct.has(identity)) distinct.set(identity, located)
    }
    return [...distinct.values()].sort((a, b) => a.line - b.line || a.column - b.column)
  }

  throwFaults(): void {
    const { faults } = this.place
    if (faults.length === 0) return
    // A value whose variable is missing has no further faults worth listing.
    const unresolved = new Set(faults.slice(0, this.referenceFaults).map(({ path }) => formatPath(path)))
    const own = faults.filter(
      ({ path }, index) => index < this.referenceFaults || !unresolved.has(formatPath(path))
    )
    throw new GatewayFileError(this.locate(own))
  }

  private toValue(node: ParsedNode | null, path: Path): unknown {
    if (node === null) return null
    if (!isScalar(node)) {
      const entries: [string | number, unknown][] = []
      for (const [step, child] of this.tree.childrenOf(node))
        entries.push([step, this.toValue(child.node, [...path, step])])
      return isSeq(node) ? entries.map(([, item]) => item) : Object.fromEntries(entries)
    }
    const { value, source } = node
    // As a number, the key 007 or the version 3.0 would lose digits. Fields that take numbers read such text.
    if (typeof value === 'number' && String(value) !== source) return source
    if (typeof value !== 'string' || !hasReference(value) || this.isTemplated(node)) return value
    return resolveReferences(value, this.place.at(...path), this.env)
  }

  private isTemplated({ range }: ParsedNode): boolean {
    return this.templated.isReplaced(range[0], range[1])
  }

  private locateOne({ path, message }: Fault): FileFault {
    let found: Child = { offset: this.tree.root?.range[0] ?? 0, node: this.tree.root }
    for (const step of path) {
      if (!this.searched.has(found.node)) this.searched.set(found.node, this.tree.childrenOf(found.node))
      const child = this.searched.get(found.node)!.get(step)
      if (!child) break
      found = child
    }
    const { node, offset } = found
    const isSecret =
      SECRET_PATH.test(formatPath(path)) ||
      (isScalar(node) && (hasReference(node.source) || this.isTemplated(node)))
    const shown = isSecret ? message.replace(/^got (".*"|-?\d\S*); /s, 'got a hidden value; ') : message
    return { ...this.faultAt(this.templated.writtenOffset(offset), shown), path: withoutSecrets(path) }
  }

  private faultAt(writtenOffset: number, message: string): FileFault {
    const { line, col: column } = this.lines.linePos(writtenOffset)
    return { origin: this.file, line, column, path: [], message }
  }
}

/** A missing space, as in `{ key:abc }`, makes a secret part of a field's name. */
function withoutSecrets(path: Path): Path {
  const end = path.findIndex(
    (step, index) =>
      String(step).includes(':') ||
      (path[index - 2] === 'keyauth_credentials' && !CREDENTIAL_FIELDS.has(step))
  )
  return end < 0 ? path : path.slice(0, end)
}

async function readText(file: string): Promise<string> {
  const refuse = (message: string): never => {
    throw new GatewayFileError([{ origin: file, line: 1, column: 1, path: [], message }])
  }
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((error: Error) =>
    refuse(`cannot be read: ${error.message}`)
  )
  if (bytes.length > MAX_FILE_BYTES) refuse(`is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB`)
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n')
  } catch {
    return refuse('is not UTF-8 text; save it in that encoding')
  }
}
