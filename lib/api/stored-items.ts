/** Items of a Responses `input` that stand, by their `id`, for something that the provider has stored. */
import { type JsonBytes, keysNamed } from '../json/json-bytes.js'
import { Byte, isObject, type JsonObject } from '../json/syntax.js'

/** A message, a call of the client's own tools and encrypted reasoning each bring their text along. */
const OWN_TEXT_MARKS = ['role', 'call_id', 'encrypted_content']
const REFERENCE = 'item_reference'
const KEYS = keysNamed(['id', 'type', ...OWN_TEXT_MARKS])
const LETTER_I = 0x69
const LETTER_D = 0x64

export function isStoredItem(item: unknown): boolean {
  if (!isObject(item) || !isText(item.id)) return false
  return item.type === REFERENCE || !OWN_TEXT_MARKS.some((name) => isText(item[name]))
}

function isText(value: unknown): boolean {
  return typeof value === 'string' && value !== ''
}

/** Whether the text between `start` and `end` may be `id`, with either letter escaped or both. */
export function mayBeId(body: Buffer, start: number, end: number): boolean {
  const first = body[start]
  if (end - start === 2) return first === LETTER_I && body[start + 1] === LETTER_D
  return first === Byte.Backslash || (first === LETTER_I && body[start + 1] === Byte.Backslash)
}

/** The item at `start`, with only what `isStoredItem` needs. Of a repeated key, the dearer value is kept. */
export function itemOutline(json: JsonBytes, start: number): JsonObject {
  const item: JsonObject = {}
  json.members(start, KEYS, (name, from, to) => {
    const text = json.bytes[from] === Byte.Quote && to - from > 2 ? 'text' : ''
    if (name === 'type') {
      if (to - from > REFERENCE.length && json.shallowValue(from, to) === REFERENCE) item.type = REFERENCE
    } else if (name === 'id') item.id ||= text
    else if (item[name] !== '') item[name] = text
  })
  return item
}
