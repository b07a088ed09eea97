import { JsonBytes, type MemberVisitor } from '../json/json-bytes.js'
import { Byte, isObject, type JsonObject, LONG_STRING_BYTES, type StringListener } from '../json/syntax.js'
import { BODY, type Field, KEYS } from './body-fields.js'
import type { BodyFacts } from './call.js'
import { Gatherer } from './fact-gatherer.js'
import { mayNameFile, measureMedia, MEDIA_PLACES, mediaOutline, opensLikeMedia } from './inline-media.js'
import { isStoredItem, itemOutline, mayBeId } from './stored-items.js'

const NO_MEDIA = { count: 0, bytes: 0, hasFiles: false }

/** Only `a` to `z` and `_`, as most keys have. Such a key need not be decoded to know that it is no twin. */
function isLowerCaseName(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at]! < 0x5f || bytes[at]! > 0x7a) return false
  return true
}

function visitList(json: JsonBytes, { role }: Field, start: number, end: number, gatherer: Gatherer): void {
  const { bytes } = json
  if (role === 'prompts') {
    let count = 0
    json.elements(start, (from) => (count += Number(bytes[from] === Byte.Quote || json.isArray(from))))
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
  /** The smallest value in which media or a file may be, by what has been stepped over so far. */
  let leastBytes = Infinity
  let outline: JsonObject | undefined
  /** The parts in which they may be, since the last known member, so that the rest of a conversation is read once. */
  let parts: number[] = []
  let partsWithId: number[] = []
  const json: JsonBytes = new JsonBytes(bytes, (start, end, part) => {
    if (json.rootKey === 'input' && mayBeId(bytes, start, end) && partsWithId.at(-1) !== part)
      partsWithId.push(part)
    const isLong = end - start >= LONG_STRING_BYTES
    if (!(isLong ? opensLikeMedia(bytes, start) : mayNameFile(bytes, start, end))) return
    leastBytes = Math.min(leastBytes, isLong ? LONG_STRING_BYTES : 0)
    if (parts.at(-1) !== part) parts.push(part)
  })
  const outlineOf = (start: number, end: number): unknown => {
    if (!json.isArray(start)) return mediaOutline(json, start, end, leastBytes)
    return parts
      .filter((part) => part > start)
      .map((part) => mediaOutline(json, part, json.valueEnd(part), leastBytes, 1))
  }

  const twinFinder =
    (parent: Field): StringListener =>
    (start, end) => {
      if (!isLowerCaseName(bytes, start, end))
        gatherer.takeOtherKey(parent, String(json.shallowValue(start - 1, end + 1)))
    }

  const visit = (field: Field | undefined, start: number, end: number): void => {
    if (!field) return
    const needsValue = field.role !== undefined && field.role !== 'input' && field.role !== 'prompts'
    gatherer.take(field, needsValue ? json.shallowValue(start, end) : undefined)
    if (json.isArray(start)) visitList(json, field, start, end, gatherer)
    if (field.children.size === 0 || !json.isObject(start)) return
    const visitMember: MemberVisitor = (name, from, to) => visit(field.children.get(name), from, to)
    if (json.members(start, KEYS, visitMember, twinFinder(field)) < 0) isWellFormed = false
  }
  const isJson = json.rootMembers(
    KEYS,
    (name, start, end) => {
      // Before anything walks the value again, which would add the parts of its items.
      const items = name === 'input' && json.isArray(start) ? [...partsWithId] : undefined
      if (leastBytes < Infinity && name in MEDIA_PLACES) (outline ??= {})[name] = outlineOf(start, end)
      if (items?.some((item) => isStoredItem(itemOutline(json, item)))) gatherer.takeStoredItem()
      visit(BODY.children.get(name), start, end)
      parts = []
      partsWithId = []
    },
    twinFinder(BODY)
  )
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
      if (!field) {
        gatherer.takeOtherKey(parent, name)
        continue
      }
      const value = holder[name]
      gatherer.take(field, value)
      if (field.children.size > 0 && isObject(value)) visit(value, field)
      if (!Array.isArray(value)) continue
      if (field.role === 'prompts') {
        gatherer.takePrompts(
          value.filter((prompt) => typeof prompt === 'string' || Array.isArray(prompt)).length
        )
      }
      if (field.role === 'input' && value.some(isStoredItem)) gatherer.takeStoredItem()
      if (field.role === 'tools')
        for (const tool of value) if (isObject(tool)) gatherer.takeToolModel(tool.model)
    }
  }
  visit(body as JsonObject, BODY)
  return gatherer.facts(byteLength ?? jsonLength(body), measureMedia(body as JsonObject))
}
