import { JsonBytes, keysNamed } from '../json/json-bytes.js'
import { Splicer } from '../json/splicer.js'
import { Byte, isObject, type JsonObject, skipSpace } from '../json/syntax.js'
import type { Api, BodyFacts } from './call.js'
import { asCap, BEDROCK_INVOKE_CAPS, CAP_FIELDS, type FieldPath, GEMINI_CAPS } from './output-cap.js'

/** Changes to a body. They are worked out once, then made to its bytes or to a parsed copy. */
interface Edit {
  readonly value: number | true
  /** The field that gets the value whether it is there or not. */
  readonly required: FieldPath
  /** Fields that get the value only if they are there. */
  readonly optional: readonly FieldPath[]
  /** Whether a value that is there may stay. */
  accepts(current: unknown, isRequired: boolean): boolean
}

const INCLUDE_USAGE: Edit = {
  value: true,
  required: ['stream_options', 'include_usage'],
  optional: [],
  accepts: (current) => current === true
}

const KEYS = keysNamed(new Set(['model', 'stream_options', 'include_usage', ...CAP_FIELDS.flat()]))

const MISTRAL_MODEL =
  /^(?:ft:)?(?:open-)?(?:mistral|mixtral|ministral|magistral|codestral|devstral|pixtral|voxtral)-[^/]*$/i
/** Names in the style of a weights repository or of an Ollama tag are served by other software. */
const SELF_HOSTED = /-instruct|\.gguf$|^(?!ft:).*:/i

/** Whether this API's streams report usage only with `stream_options.include_usage`. */
export function reportsUsageOnRequest(api: Api): boolean {
  return api === 'openai_chat' || api === 'openai_completions'
}

/** Mistral's hosted API rejects `stream_options`, and reports usage unasked. */
export function refusesIncludeUsage(model: string | undefined): boolean {
  return model !== undefined && MISTRAL_MODEL.test(model) && !SELF_HOSTED.test(model)
}

/** The cap fields that an API obeys. The first is the one to add. */
function capFieldsOf(api: Api, body: JsonObject): readonly FieldPath[] {
  switch (api) {
    case 'openai_chat': {
      // OpenAI's reasoning models refuse `max_tokens`; Mistral and DeepSeek know nothing else.
      const model = typeof body.model === 'string' ? body.model : ''
      return refusesIncludeUsage(model) || model.startsWith('deepseek-')
        ? [['max_tokens']]
        : [['max_completion_tokens'], ['max_tokens']]
    }
    case 'openai_completions':
    case 'anthropic':
    case 'cohere':
      return [['max_tokens']]
    case 'openai_responses':
      return [['max_output_tokens']]
    case 'gemini':
      return GEMINI_CAPS
    case 'bedrock_converse':
      return [['inferenceConfig', 'maxTokens']]
    case 'ollama':
      return [['options', 'num_predict']]
    case 'bedrock_invoke':
    case 'other':
      return (api === 'other' ? CAP_FIELDS : BEDROCK_INVOKE_CAPS).filter(
        (path) => valueAt(body, path) !== undefined
      )
  }
}

/** The body's cap, if it is in a field that the API obeys. Lenient servers ignore the other APIs' fields. */
export function bindingCap(api: Api, { model, outputCap, capFields }: BodyFacts): number | undefined {
  if (api === 'other' || api === 'bedrock_invoke') return outputCap
  return capFieldsOf(api, { model }).some((path) => capFields.includes(path.join('.')))
    ? outputCap
    : undefined
}

function valueAt(body: JsonObject, [name, inner]: FieldPath): unknown {
  const value = body[name]
  if (inner === undefined) return value
  return isObject(value) ? value[inner] : undefined
}

function capEdit(body: JsonObject, api: Api, cap: number): Edit | undefined {
  const obeyed = capFieldsOf(api, body)
  // Keep to the client's spelling: Gemini refuses a field that is given in both.
  const required =
    obeyed.find((path) => valueAt(body, path) != null) ??
    obeyed.find((path) => path.length === 2 && valueAt(body, path) === null) ??
    obeyed.find((path) => path.length === 2 && path[0] in body) ??
    obeyed[0]
  if (!required) return undefined
  return {
    value: cap,
    required,
    optional: CAP_FIELDS,
    accepts: (current, isRequired) => (current === null ? !isRequired : (asCap(current) ?? Infinity) <= cap)
  }
}

function isPath(path: FieldPath, name: string, inner: string | undefined): boolean {
  return path[0] === name && path[1] === inner
}

function needsValue(edit: Edit, name: string, inner: string | undefined, current: unknown): boolean {
  const isRequired = isPath(edit.required, name, inner)
  return (
    (isRequired || edit.optional.some((path) => isPath(path, name, inner))) &&
    !edit.accepts(current, isRequired)
  )
}

/** The members that an edit may touch. Flat lists stay small when a body repeats them endlessly. */
interface Outline {
  /** What a parser that takes the last of repeated keys would see of them. */
  readonly body: JsonObject
  readonly names: string[]
  /** The start and the end of each one's value. */
  readonly spans: number[]
}

function outlineOf(json: JsonBytes): Outline | undefined {
  const outline: Outline = { body: {}, names: [], spans: [] }
  const isJson = json.rootMembers(KEYS, (name, start, end) => {
    outline.body[name] = valueWithFields(json, start, end)
    outline.names.push(name)
    outline.spans.push(start, end)
  })
  return isJson ? outline : undefined
}

function valueWithFields(json: JsonBytes, start: number, end: number): unknown {
  const value = json.shallowValue(start, end)
  if (isObject(value))
    json.members(start, KEYS, (name, from, to) => (value[name] = json.shallowValue(from, to)))
  return value
}

/** Makes an edit to every copy of a repeated key, so that it holds whichever a parser takes. */
function editBytes(bytes: Buffer, editFor: (body: JsonObject) => Edit | undefined): Buffer | undefined {
  const json = new JsonBytes(bytes)
  const outline = outlineOf(json)
  const edit = outline && editFor(outline.body)
  if (!edit) return undefined

  const splicer = new Splicer(bytes)
  const prepend = (object: number, member: string): void => {
    const isEmpty = bytes[skipSpace(bytes, object + 1)] === Byte.CloseBrace
    splicer.replace(object + 1, object + 1, isEmpty ? member : `${member},`)
  }
  const value = String(edit.value)
  const [outer, inner] = edit.required
  const innerMember = `"${inner}":${value}`
  const outerValue = inner === undefined ? value : `{${innerMember}}`

  if (!(outer in outline.body)) prepend(json.root, `"${outer}":${outerValue}`)
  outline.names.forEach((name, index) => {
    const start = outline.spans[2 * index]!
    const end = outline.spans[2 * index + 1]!
    const current = valueWithFields(json, start, end)
    if (needsValue(edit, name, undefined, current)) return splicer.replace(start, end, value)
    if (name === outer && inner !== undefined) {
      if (!isObject(current)) return splicer.replace(start, end, outerValue)
      if (!(inner in current)) prepend(start, innerMember)
    }
    json.members(start, KEYS, (field, from, to) => {
      if (needsValue(edit, name, field, json.shallowValue(from, to))) splicer.replace(from, to, value)
    })
  })
  return splicer.result()
}

function editParsed(body: JsonObject, edit: Edit): JsonObject {
  const copy = { ...body }
  for (const path of [edit.required, ...edit.optional]) {
    const [name, inner] = path
    const current = valueAt(copy, path)
    if (current === undefined ? path !== edit.required : !needsValue(edit, name, inner, current)) continue
    const holder = copy[name]
    copy[name] =
      inner === undefined ? edit.value : { ...(isObject(holder) ? holder : {}), [inner]: edit.value }
  }
  return copy
}

/** Sets `stream_options.include_usage`, and leaves every other byte as it is. */
export function withIncludeUsage(bytes: Buffer): Buffer {
  return editBytes(bytes, () => INCLUDE_USAGE) ?? bytes
}

/** Holds the output to `cap` tokens for each choice. Undefined if the API has no field that we can set. */
export function withOutputCap(bytes: Buffer, api: Api, cap: number): Buffer | undefined {
  return editBytes(bytes, (body) => capEdit(body, api, cap))
}

export function parsedWithIncludeUsage(body: object): object {
  return editParsed(body as JsonObject, INCLUDE_USAGE)
}

export function parsedWithOutputCap(body: object, api: Api, cap: number): object | undefined {
  const edit = capEdit(body as JsonObject, api, cap)
  return edit && editParsed(body as JsonObject, edit)
}
