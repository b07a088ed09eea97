import { BODY, type Field, twinOf } from './body-fields.js'
import type { BodyFacts } from './call.js'
import type { Media } from './inline-media.js'
import { asCap } from './output-cap.js'

/** The Responses API refuses a lower cap. */
const LOWEST_RESPONSES_CAP = 16

const MOST_TOOL_MODELS = 16

const STREAM_OPTIONS = BODY.children.get('stream_options')!
const RESPONSES_CAP = BODY.children.get('max_output_tokens')!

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
export class Gatherer {
  #model: string | undefined
  #modelIsAmbiguous = false
  #hasModel = false
  #hasTwins = false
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
      case 'model': {
        const model = typeof value === 'string' && value !== '' ? value : undefined
        this.#modelIsAmbiguous ||= this.#hasModel && model !== this.#model
        this.#hasModel = true
        this.#model = model
        return
      }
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

  takeOtherKey(parent: Field, name: string): void {
    const twin = twinOf(parent, name)
    this.#hasTwins ||= twin !== undefined
    this.#modelIsAmbiguous ||= twin?.role === 'model'
    this.#usesStoredContext ||= twin?.role === 'stored'
  }

  /** Each text or list of tokens in a list of prompts gets its own output. */
  takePrompts(count: number): void {
    this.#prompts = Math.max(this.#prompts, count)
  }

  takeStoredItem(): void {
    this.#usesStoredContext = true
  }

  takeToolModel(model: unknown): void {
    if (typeof model !== 'string') return
    if (this.#toolModels.size < MOST_TOOL_MODELS) this.#toolModels.add(model)
    else this.#modelIsAmbiguous = true
  }

  facts(byteLength: number, media: Media): BodyFacts {
    const isResponses = this.#caps.includes(RESPONSES_CAP)
    return {
      model: this.#modelIsAmbiguous ? undefined : this.#model,
      modelIsAmbiguous: this.#modelIsAmbiguous,
      hasTwins: this.#hasTwins,
      outputCap: this.#caps.length > 0 ? this.#largestCap : undefined,
      capFields: this.#hasOddCap || this.#hasTwins ? [] : this.#caps.map(({ path }) => path),
      toolModels: [...this.#toolModels],
      choices: Math.min(this.#choices * this.#prompts, Number.MAX_SAFE_INTEGER),
      textBytes: Math.max(0, byteLength - media.bytes),
      mediaCount: media.count,
      hasFiles: media.hasFiles,
      stream: this.#stream,
      includesUsage: this.#includesUsage && !this.#refusesUsage,
      background: this.#background,
      usesStoredContext: this.#usesStoredContext,
      lowestCap: Math.max(this.#lowestCap, isResponses ? LOWEST_RESPONSES_CAP : 1)
    }
  }
}
