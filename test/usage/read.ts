import { createUsageReader } from '../../lib/usage/reader.js'

export function readerOf(chunks, headers = {}) {
  const reader = createUsageReader((name) => headers[name])
  for (const chunk of chunks) reader.write(Buffer.from(chunk))
  return reader
}

export const read = (chunks, headers = {}) => readerOf(chunks, headers).read()

/** Asks after every chunk, so that each is read alone and not in a batch. */
export function readEagerly(chunks, headers = {}) {
  const reader = readerOf([], headers)
  for (const chunk of chunks) {
    reader.write(Buffer.from(chunk))
    reader.hasFinished()
  }
  return reader.read()
}

export const words = (length) => Array.from({ length }, (_, index) => [' sea', ' and', ' sky'][index % 3])
