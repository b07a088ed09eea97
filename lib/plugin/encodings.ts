import type { Transform } from 'node:stream'
import { brotliDecompressSync, constants, createBrotliDecompress, createUnzip, unzipSync } from 'node:zlib'

const chunkSize = 64 * 1024
/** Decoding this much holds up the event loop for well under a millisecond. */
const maxOutputLength = 128 * 1024

// These flush modes give what a truncated body holds, where the default gives an error.
const unzip = { create: createUnzip, decode: unzipSync, finishFlush: constants.Z_SYNC_FLUSH }
const unbrotli = {
  create: createBrotliDecompress,
  decode: brotliDecompressSync,
  finishFlush: constants.BROTLI_OPERATION_FLUSH
}

const DECODERS = new Map([
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', unbrotli]
])

const ONLY_READABLE = /^(?:(?:gzip|deflate|br|identity)(?:, ?|$))+$/

/** The coding that a `content-encoding` header names, or undefined for plain bytes. */
export function codingOf(header: unknown): string | undefined {
  if (header === undefined || header === null) return undefined
  const coding = (header as string | string[]).toString().trim().toLowerCase()
  return coding === '' || coding === 'identity' ? undefined : coding
}

export function createDecoder(coding: string): Transform | undefined {
  const decoder = DECODERS.get(coding)
  return decoder?.create({ chunkSize, finishFlush: decoder.finishFlush })
}

/** Spares a small body the trips to the thread pool. Undefined when it is not small once decoded, or is broken. */
export function decodeAtOnce(coding: string, bytes: Buffer): Buffer | undefined {
  const decoder = DECODERS.get(coding)
  try {
    return decoder?.decode(bytes, { maxOutputLength, finishFlush: decoder.finishFlush })
  } catch {
    return undefined
  }
}

/** Narrows an `accept-encoding` header to the codings that we can read. */
export function readableEncodings(accepted: string): string {
  if (ONLY_READABLE.test(accepted)) return accepted
  const readable = accepted
    .split(',')
    .map((entry) => entry.trim())
    .filter((entry) => DECODERS.has(entry.split(';')[0]!.trim().toLowerCase()))
  return readable.join(', ') || 'identity'
}
