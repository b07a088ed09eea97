import {
  Composer,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  Parser,
  type CST,
  type ParsedNode,
  type YAMLError
} from 'yaml'

const MAX_DEPTH = 64
const MAX_VALUES = 2_000_000

/** The parser keeps hundreds of bytes for each, so a dense file would fill the heap within the size limit. */
const MAX_TOKENS = 2_000_000

/** A long text counts as several values, or aliases to it would be free. */
const CHARACTERS_PER_VALUE = 32

/** The text cannot be read as one YAML document. */
export class TextError extends Error {
  constructor(
    readonly offset: number,
    message: string
  ) {
    super(message)
  }
}

/** A field of a map or an item of a list. */
export interface Child {
  /** Where its name is written, or the item itself. */
  readonly offset: number
  readonly node: ParsedNode | null
}

/** What a node amounts to once its aliases are written out. */
interface Extent {
  values: number
  depth: number
}

/** A YAML document within the limits, seen through its aliases and merge keys. */
export class YamlTree {
  readonly root: ParsedNode | null
  private readonly anchors = new Map<string, { node: ParsedNode; extent: Extent }>()
  private readonly aliased = new Map<ParsedNode, ParsedNode>()

  constructor(text: string) {
    // The library's own check for repeated keys compares every pair.
    const documents = [...new Composer({ uniqueKeys: false, merge: false }).compose(tokensOf(text), true)]
    const [problem] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])
    if (problem) throw new TextError(problem.pos[0], `is not valid YAML: ${causeOf(problem, text)}`)

    const [first, second] = documents.filter(({ contents }) => contents && !isEmpty(contents))
    if (second) throw new TextError(second.range[0], 'a second YAML document starts here; expected one')
    this.root = first?.contents ?? null
    this.measure(this.root)
  }

  childrenOf(node: ParsedNode | null): Map<string | number, Child> {
    const children = new Map<string | number, Child>()
    if (isSeq(node)) node.items.forEach((item, index) => children.set(index, this.child(item, item)))
    if (!isMap(node)) return children

    const merged: (ParsedNode | null)[] = []
    for (const pair of node.items) {
      const key = this.resolve(pair.key)
      const child = this.child(pair.key, pair.value)
      if (!isScalar(key)) throw new TextError(child.offset, 'a field name must be text; put this in quotes')
      if (key.source === '<<' && key.type === 'PLAIN') {
        merged.push(...(isSeq(child.node) ? child.node.items : [child.node]))
      } else if (children.has(key.source)) {
        throw new TextError(child.offset, 'this field is written twice in one map; remove one')
      } else children.set(key.source, child)
    }
    for (const written of merged) {
      const source = this.resolve(written)
      if (!isMap(source)) throw new TextError((written ?? node).range[0], 'only maps can be merged with <<')
      for (const [name, child] of this.childrenOf(source)) if (!children.has(name)) children.set(name, child)
    }
    return children
  }

  private child(at: ParsedNode, node: ParsedNode | null): Child {
    return { offset: at.range[0], node: this.resolve(node) }
  }

  private resolve(node: ParsedNode | null): ParsedNode | null {
    return isAlias(node) ? this.aliased.get(node)! : node
  }

  /** Adds sizes up without writing anything out, so that an alias bomb costs no more than its text. */
  private measure(node: ParsedNode | null): Extent {
    if (isAlias(node)) {
      const anchor = this.anchors.get(node.source)
      if (!anchor)
        throw new TextError(
          node.range[0],
          'this alias has no anchor before it; if it is text, put it in quotes'
        )
      this.aliased.set(node, anchor.node)
      return anchor.extent
    }
    const extent = { values: 1, depth: 0 }
    if (!node) return extent
    // An alias inside its own anchor never ends.
    if (node.anchor) this.anchors.set(node.anchor, { node, extent: { values: 1, depth: Infinity } })
    if (isScalar(node)) extent.values += Math.floor(node.source.length / CHARACTERS_PER_VALUE)
    else {
      for (const part of isMap(node) ? node.items.flatMap(({ key, value }) => [key, value]) : node.items) {
        const { values, depth } = this.measure(part)
        extent.values += values
        extent.depth = Math.max(extent.depth, depth + 1)
      }
    }
    if (extent.depth > MAX_DEPTH) throw tooDeep(node.range[0])
    if (extent.values > MAX_VALUES) {
      throw new TextError(
        node.range[0],
        `has more than ${MAX_VALUES} values once its aliases are written out`
      )
    }
    if (node.anchor) this.anchors.set(node.anchor, { node, extent })
    return extent
  }
}

/** Stops at the first level or token too many, before the rest has been parsed. */
function* tokensOf(text: string): Generator<CST.Token> {
  const parser = new Parser()
  let count = 0
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > MAX_TOKENS) throw new TextError(parser.offset, `has more than ${MAX_TOKENS} YAML tokens`)
    for (const token of parser.next(lexeme)) {
      yield token
      // Each later token would be an error too.
      if (token.type === 'error') return
    }
    // The stack also holds the document and the current scalar.
    if (parser.stack.length > MAX_DEPTH + 2) throw tooDeep(parser.offset - 1)
  }
  yield* parser.end()
}

/** What comes with text that was pasted from a page is hard to see in the library's words. */
function causeOf({ pos: [start, end], message }: YAMLError, text: string): string {
  if (text.startsWith('```', start)) return 'remove this Markdown fence'
  if (text.slice(start, end).includes('\u00a0')) return 'it has a no-break space here; type a plain one'
  // After a colon the library quotes the text, which may be a key.
  return message.split(': ')[0]!
}

function tooDeep(offset: number): TextError {
  return new TextError(offset, `is nested more than ${MAX_DEPTH} levels deep`)
}

function isEmpty(node: ParsedNode): boolean {
  return isScalar(node) && node.value === null
}
