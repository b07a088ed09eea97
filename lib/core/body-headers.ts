import type { Call } from './call.js'

export function isMultipart(headers: Call['headers']): boolean {
  return /^multipart\//i.test(String(headers['content-type']))
}

/** The body's size, where the headers give it: the length of an encoded body is not its size. */
export function declaredLength(headers: Call['headers']): number | undefined {
  const length = headers['content-length']
  return length === undefined || headers['content-encoding'] !== undefined ? undefined : Number(length)
}
