import { JsonBytes, keysNamed } from '../json/json-bytes.js'
import { isObject, type JsonObject, QUOTE } from '../json/syntax.js'
import type { BodyFacts } from './call.js'
import { measureMedia, MEDIA_PLACES, mediaOutline, opensLikeMedia } from './inline-media.js'
import { asCap, CAP_FIELDS, GEMINI_CONFIGS } from './output-cap.js'

/** The Responses API refuses a lower cap. */
const LOWEST_RESPONSES_CAP = 16

const MOST_TOOL_MODELS = 16

type Role =
  | 'cap'
  | 'choices'
  | 'model'
  | 'twin'
  | 'stream'
  | 'usage'
  | 'background'
  | 'stored'
  | 'prompts'
  | 'tools'
  | 'thinking'
  | 'input'

/** The fields that matter, as a tree of names. */
interface Field {
  role: Role | undefined
  /** Its names from the body down, joined by dots. */
  readonly path: string
  readonly parent: Field | undefined
  readonly children: Map<string, Field>
}

const BODY: Field = { role: undefined, path: '', parent: undefined, children: new Map() }
const names = new Set(Object.keys(MEDIA_PLACES))

function define(role: Role, paths: readonly (readonly string[])[]): void {
  for (const path of paths) {
    let field = BODY
    for (const [depth, name] of path.entries()) {
      const child: Field = field.children.get(name) ?? {
        role: undefined,
        path: path.slice(0, depth + 1).join('.'),
        parent: field,
        children: new Map()
      }
      field.children.set(name, child)
      names.add(name)
      field = child
    }
    field.role = role
  }
}

/** Every spelling of a lower-case name that has a capital in it. */
function otherCases(name: string): string[] {
  return [...name]
    .reduce(
      (starts, letter) => starts.flatMap((start) => [start + letter, start + letter.toUpperCase()]),
      ['']
    )
    .slice(1)
}

define('cap', CAP_FIELDS)
define('choices', [
  ['n'],
  ['best_of'],
  ['num_generations'],
  ...GEMINI_CONFIGS.flatMap((config) => [
    [config, 'candidateCount'],
    [config, 'candidate_count']
  ])
])
define('model', [['model']])
// Go's JSON parser, and so Ollama, takes `MODEL` for `model`; others ignore it.
define(
  'twin',
  otherCases('model').map((name) => [name])
)
define('stream', [['stream']])
define('usage', [['stream_options', 'include_usage']])
define('background', [['background']])
define('stored', [
  ['previous_response_id'],
  ['previous_interaction_id'],
  ['conversation'],
  ['conversation_id'],
  ['prompt', 'id'],
  ['cachedContent'],
  ['cached_content']
])
define('thinking', [
  ['thinking', 'budget_tokens'],
  ['additionalModelRequestFields', 'thinking', 'budget_tokens'],
  ['additionalModelRequestFields', 'reasoning_config', 'budget_tokens'],
  ['reasoning', 'max_tokens']
])
define('input', [['input']])
define('prompts', [['prompt']])
define('tools', [['tools']])

const KEYS = keysNamed(names)

/** Lenient servers take these for `true`. */
function isTrue(value: unknown): boolean {
  return (
    value === true || value === 1 || (typeof value === 'string' && /^(?:true|t|yes|y|on|1)$/i.test(value))
  )
}

/** Lenient servers take a quoted number, Python's with underscores too. */
function asCount(value: unknown): number {
  return asCap(typeof value === 'string' ? Number(value.replaceAll('_', '')) : value) ?? 0
}

/**
 * Gathers facts from fields in the order of the body. Parsers differ on a repeated key, so the
 * reading that costs more is taken, and the last one where neither does.
 */
class Gatherer {
  #model: string | undefined
  #modelIsAmbiguous = false
  #largestCap = 0
  /** The cap fields whose last value is valid. With none, a provider may see no cap at all. */
  #caps: Field[] = []
  /** A lenient server may read a cap from text, or take -1 for no limit. */
  #hasOddCap = false
  #choices = 1
  #prompts = 1
  readonly #toolModels = new Set<string>()
  #stream = false
  #includesUsage = false
  #refusesUsage = false
  #background = false
  #usesStoredContext = false
  #lowestCap = 1

  take(field: Field, value: unknown): void {
    const isReplaced = (cap: Field): boolean => cap === field || cap.parent === field
    if (this.#caps.some(isReplaced)) this.#caps = this.#caps.filter((cap) => !isReplaced(cap))
    switch (field.role) {
      case 'cap': {
        const cap = asCap(value)
        this.#hasOddCap ||= cap === undefined && value !== null && value !== undefined
        if (cap === undefined) return
        this.#caps.push(field)
        this.#largestCap = Math.max(this.#largestCap, cap)
        return
      }
      case 'choices':
        this.#choices = Math.max(this.#choices, asCount(value))
        return
      case 'model':
        this.#model = typeof value === 'string' && value !== '' ? value : undefined
        return
      case 'twin':
        this.#modelIsAmbiguous = true
        return
      case 'stream':
        this.#stream = isTrue(value)
        return
      case 'usage':
        this.#includesUsage = value === true
        this.#refusesUsage ||= value !== true
        return
      case 'background':
        this.#background ||= isTrue(value)
        return
      case 'stored':
        this.#usesStoredContext ||= Boolean(value)
        return
      case 'thinking':
        this.#lowestCap = Math.max(this.#lowestCap, Math.min(asCount(value) + 1, Number.MAX_SAFE_INTEGER))
        return
      case 'input':
        this.#lowestCap = Math.max(this.#lowestCap, LOWEST_RESPONSES_CAP)
        return
      case 'prompts':
      case 'tools':
        return
      case undefined:
        if (field === STREAM_OPTIONS) this.#includesUsage = false
    }
  }

  /** Each text or list of tokens in a list of prompts gets its own output. */
  takePrompts(count: number): void {
    this.#prompts = Math.max(this.#prompts, count)
  }

  takeToolModel(model: unknown): void {
    if (typeof model !== 'string') return
    if (this.#toolModels.size < MOST_TOOL_MODELS) this.#toolModels.add(model)
    else this.#modelIsAmbiguous = true
  }

  facts(byteLength: number, media: { count: number; bytes: number }): BodyFacts {
    const isResponses = this.#caps.includes(RESPONSES_CAP)
    return {
      model: this.#modelIsAmbiguous ? undefined : this.#model,
      modelIsAmbiguous: this.#modelIsAmbiguous,
      outputCap: this.#caps.length > 0 ? this.#largestCap : undefined,
      capFields: this.#hasOddCap ? [] : this.#caps.map(({ path }) => path),
      toolModels: [...this.#toolModels],
      choices: Math.min(this.#choices * this.#prompts, Number.MAX_SAFE_INTEGER),
      textBytes: Math.max(0, byteLength - media.bytes),
      mediaCount: media.count,
      stream: this.#stream,
      includesUsage: this.#includesUsage && !this.#refusesUsage,
      background: this.#background,
      usesStoredContext: this.#usesStoredContext,
      lowestCap: Math.max(this.#lowestCap, isResponses ? LOWEST_RESPONSES_CAP : 1)
    }
  }
}

const STREAM_OPTIONS = BODY.children.get('stream_options')!
const RESPONSES_CAP = BODY.children.get('max_output_tokens')!
const NO_MEDIA = { count: 0, bytes: 0 }

function visitList(json: JsonBytes, { role }: Field, start: number, end: number, gatherer: Gatherer): void {
  const { bytes } = json
  if (role === 'prompts') {
    let count = 0
    json.elements(start, (from) => (count += Number(bytes[from] === QUOTE || json.isArray(from))))
    gatherer.takePrompts(count)
  }
  if (role !== 'tools') return
  // Agents send long lists of tools, and few have the key in any spelling.
  const tools = bytes.subarray(start, end)
  if (!tools.includes('"model"') && !tools.includes('\\u006')) return
  json.elements(start, (tool) =>
    json.members(tool, KEYS, (name, from, to) => {
      if (name === 'model') gatherer.takeToolModel(json.shallowValue(from, to))
    })
  )
}

/** The facts of a request body, without building its tree. Undefined if it is not a JSON object. */
export function readBodyFacts(bytes: Buffer): BodyFacts | undefined {
  const gatherer = new Gatherer()
  let isWellFormed = true
  let mayHoldMedia = false
  let outline: JsonObject | undefined
  const json = new JsonBytes(bytes, (start) => {
    mayHoldMedia ||= opensLikeMedia(bytes, start)
  })

  const visit = (field: Field | undefined, start: number, end: number): void => {
    if (!field) return
    const needsValue = field.role !== undefined && field.role !== 'input' && field.role !== 'prompts'
    gatherer.take(field, needsValue ? json.shallowValue(start, end) : undefined)
    if (json.isArray(start)) visitList(json, field, start, end, gatherer)
    if (field.children.size === 0 || !json.isObject(start)) return
    if (json.members(start, KEYS, (name, from, to) => visit(field.children.get(name), from, to)) < 0) {
      isWellFormed = false
    }
  }
  const isJson = json.rootMembers(KEYS, (name, start, end) => {
    visit(BODY.children.get(name), start, end)
    if (mayHoldMedia && name in MEDIA_PLACES) (outline ??= {})[name] = mediaOutline(json, start, end)
  })
  return isJson && isWellFormed
    ? gatherer.facts(bytes.length, outline ? measureMedia(outline) : NO_MEDIA)
    : undefined
}

/** About the length of a value as JSON. Unlike `JSON.stringify`, it takes any depth, and cycles. */
function jsonLength(body: object): number {
  const containers = new Set([body])
  let length = 0
  for (const container of containers) {
    if (ArrayBuffer.isView(container)) continue
    const isArray = Array.isArray(container)
    for (const [name, value] of Object.entries(container) as [string, unknown][]) {
      length += isArray ? 1 : name.length + 4
      if (typeof value === 'object' && value !== null) containers.add(value)
      else length += typeof value === 'string' ? Buffer.byteLength(value) + 2 : String(value).length
    }
    length += 1
  }
  return length
}

/** The facts of a body that is already parsed. `byteLength` is its size as it was sent, if known. */
export function parsedBodyFacts(body: object, byteLength: number | undefined): BodyFacts {
  const gatherer = new Gatherer()
  const visit = (holder: JsonObject, parent: Field): void => {
    for (const name in holder) {
      const field = parent.children.get(name)
      if (!field) continue
      const value = holder[name]
      gatherer.take(field, value)
      if (field.children.size > 0 && isObject(value)) visit(value, field)
      if (!Array.isArray(value)) continue
      if (field.role === 'prompts') {
        gatherer.takePrompts(
          value.filter((prompt) => typeof prompt === 'string' || Array.isArray(prompt)).length
        )
      }
      if (field.role === 'tools')
        for (const tool of value) if (isObject(tool)) gatherer.takeToolModel(tool.model)
    }
  }
  visit(body as JsonObject, BODY)
  return gatherer.facts(byteLength ?? jsonLength(body), measureMedia(body as JsonObject))
}
