/** Items of a Responses `input` that stand, by their `id`, for something that the provider has stored. */
import { type JsonBytes, keysNamed } from '../json/json-bytes.js'
import { BACKSLASH, isObject, type JsonObject, START_OF_NULL } from '../json/syntax.js'

/** A message, a call of the client's own tools and encrypted reasoning each bring their text along. */
const OWN_TEXT_MARKS = ['role', 'call_id', 'encrypted_content']
const KEYS = keysNamed(['id', ...OWN_TEXT_MARKS])
const LETTER_I = 0x69
const LETTER_D = 0x64

export function isStoredItem(item: unknown): boolean {
  return isObject(item) && item.id != null && OWN_TEXT_MARKS.every((name) => item[name] == null)
}

/** Whether the text between `start` and `end` may be `id`, with either letter escaped or both. */
export function mayBeId(body: Buffer, start: number, end: number): boolean {
  const first = body[start]
  if (end - start === 2) return first === LETTER_I && body[start + 1] === LETTER_D
  return first === BACKSLASH || (first === LETTER_I && body[start + 1] === BACKSLASH)
}

/** The item at `start`, with only what `isStoredItem` needs. */
export function itemOutline(json: JsonBytes, start: number): JsonObject {
  const item: JsonObject = {}
  json.members(start, KEYS, (name, from) => (item[name] = json.bytes[from] === START_OF_NULL ? null : true))
  return item
}
