import { type JsonBytes, keysNamed } from '../json/json-bytes.js'
import {
  Byte,
  hasBackslash,
  isObject,
  type JsonObject,
  LONG_STRING_BYTES,
  skipSpace
} from '../json/syntax.js'

/**
 * Where the APIs take media. Arrays are stepped through. A function marks the data itself, and
 * checks the object around it, because some of these places also take text that is billed as text.
 * The same bytes anywhere else, as in a message or in tool arguments, are part of the prompt.
 */
interface Places {
  readonly [key: string]: Places | ((holder: JsonObject, parent: JsonObject) => boolean)
}

const MEDIA_TYPE = '(?:(?:image|audio|video)/(?!svg|text)|application/pdf)'
const IS_MEDIA_TYPE = new RegExp(`^${MEDIA_TYPE}`)
const HEAD_LENGTH = 96
const SHORTEST_TYPE_END = 'data:image/'.length
const MEDIA_HEAD = new RegExp(`^(?:data:${MEDIA_TYPE}[^,]*;base64,|[\\w+/-]{64})`)
const DESCRIPTIONS = ['type', 'format', 'mimeType', 'mime_type']

const always = (): boolean => true
const url: Places = { url: always }
const bytes: Places = { source: { bytes: always } }
const blob: Places = {
  data: ({ mimeType, mime_type }) => {
    const types = [mimeType, mime_type].filter((type) => type !== undefined)
    return types.length > 0 && types.every((type) => typeof type === 'string' && IS_MEDIA_TYPE.test(type))
  }
}
const block: Places = {
  image_url: url,
  audio_url: url,
  video_url: url,
  input_audio: { data: always },
  file: { file_data: always },
  source: { data: ({ type }) => type === 'base64' },
  image: bytes,
  audio: bytes,
  video: bytes,
  document: { source: { bytes: (_source, { format }) => format === 'pdf' } }
}
const inputPart: Places = { image_url: always, file_data: always, input_audio: { data: always } }
const parts: Places = { parts: { inlineData: blob, inline_data: blob } }

export const MEDIA_PLACES: Places = {
  messages: { content: { ...block, content: block, toolResult: { content: block } }, images: always },
  input: { content: inputPart, output: inputPart },
  contents: parts,
  content: parts,
  images: always,
  instances: { image: { bytesBase64Encoded: always } }
}

function namesIn(places: Places): string[] {
  return Object.entries(places).flatMap(([name, next]) => [
    name,
    ...(typeof next === 'function' ? [] : namesIn(next))
  ])
}

/** In one of those places, these hold or name a document or a recording. */
const FILE_NAMES = new Set([
  'file_id',
  'file_url',
  'file_data',
  'input_audio',
  'audio_url',
  'video_url',
  'audio',
  'video',
  'document'
])
/** Holds an image, or only its address. */
const IMAGE_URL = 'image_url'
const FILE_KEYS = keysNamed([...FILE_NAMES, IMAGE_URL])

const KEYS = keysNamed(new Set([...namesIn(MEDIA_PLACES), ...DESCRIPTIONS, ...FILE_NAMES]))
const MAX_DEPTH = 12
const START_OF_NULL = 0x6e

/** Stands for a string of media that was not decoded. */
class MediaSpan {
  readonly length: number

  constructor(length: number) {
    this.length = length
  }
}

/** Whether the string whose text starts at `start` opens like base64 or a data URL of media. */
export function opensLikeMedia(body: Buffer, start: number): boolean {
  // Most text has a space sooner than a data URL may, and is turned down without making a string.
  for (let at = start; at < start + SHORTEST_TYPE_END; at++) if (body[at] === Byte.Space) return false
  return MEDIA_HEAD.test(body.toString('latin1', start, start + HEAD_LENGTH).replace(/\\\//g, '/'))
}

/** Whether the text between `start` and `end` is a key that may be one of a file or an image, however it is escaped. */
export function mayNameFile(body: Buffer, start: number, end: number): boolean {
  const colon = skipSpace(body, end + 1)
  if (body[colon] !== Byte.Colon || body[skipSpace(body, colon + 1)] === START_OF_NULL) return false
  return FILE_KEYS.find(body, start, end) !== undefined || hasBackslash(body, start, end)
}

/** The value at `start`, with only the parts that `measureMedia` needs. Those under `leastBytes` are left out. */
export function mediaOutline(
  json: JsonBytes,
  start: number,
  end: number,
  leastBytes: number,
  depth = 0
): unknown {
  if (json.bytes[start] === START_OF_NULL) return null
  const length = end - start - 2
  if (length < leastBytes || depth > MAX_DEPTH) return undefined
  if (json.bytes[start] === Byte.Quote) {
    return length >= LONG_STRING_BYTES && opensLikeMedia(json.bytes, start + 1)
      ? new MediaSpan(length)
      : undefined
  }
  if (json.isArray(start)) {
    const elements: unknown[] = []
    json.elements(start, (from, to) => {
      const element = mediaOutline(json, from, to, leastBytes, depth + 1)
      if (element !== undefined) elements.push(element)
    })
    return elements
  }
  const members: JsonObject = {}
  json.members(start, KEYS, (name, from, to) => {
    members[name] = DESCRIPTIONS.includes(name)
      ? json.shallowValue(from, to)
      : mediaOutline(json, from, to, leastBytes, depth + 1)
  })
  return members
}

function mediaLength(value: unknown): number {
  if (value instanceof MediaSpan) return value.length
  const isMedia =
    typeof value === 'string' &&
    value.length >= LONG_STRING_BYTES &&
    MEDIA_HEAD.test(value.slice(0, HEAD_LENGTH))
  return isMedia ? value.length : 0
}

export interface Media {
  /** Inline pieces, and images given by their address. */
  count: number
  bytes: number
  hasFiles: boolean
}

export function measureMedia(body: JsonObject): Media {
  const media = { count: 0, bytes: 0, hasFiles: false }
  const visit = (holder: JsonObject, parent: JsonObject, places: Places): void => {
    for (const name in holder) {
      const value = holder[name]
      media.hasFiles ||= holder !== body && value !== null && FILE_NAMES.has(name)
      const place = Object.hasOwn(places, name) ? places[name] : undefined
      // At the top, media comes only in a list.
      if (!place || (holder === body && typeof place === 'function' && !Array.isArray(value))) continue
      const countBefore = media.count
      for (const item of Array.isArray(value) ? (value as unknown[]) : [value]) {
        if (typeof place !== 'function') {
          if (isObject(item)) visit(item, holder, place)
          continue
        }
        const length = mediaLength(item)
        if (length === 0 || !place(holder, parent)) continue
        media.count++
        media.bytes += length
      }
      if (name === IMAGE_URL && value !== null && media.count === countBefore) media.count++
    }
  }
  visit(body, body, MEDIA_PLACES)
  return media
}
