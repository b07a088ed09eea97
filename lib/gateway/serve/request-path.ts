/** Paths as Kong's router reads them and joins them to a service's. */

const NEEDS_WORK = /%|\/[/.]/
const UNRESERVED = /[\w.~-]/

/** Without dot segments, doubled slashes or needless escapes. An escaped slash stays one. */
export function routingPath(path: string): string {
  if (!NEEDS_WORK.test(path)) return path
  const segments = path
    .replace(/%[\da-f]{2}/gi, (escape) => {
      const character = String.fromCharCode(parseInt(escape.slice(1), 16))
      return UNRESERVED.test(character) ? character : escape.toUpperCase()
    })
    .split('/')
  const kept: string[] = []
  for (const segment of segments) {
    if (segment === '..') kept.pop()
    else if (segment !== '.' && segment !== '') kept.push(segment)
  }
  const endsInSlash = kept.length > 0 && ['', '.', '..'].includes(segments.at(-1)!)
  return `/${kept.join('/')}${endsInSlash ? '/' : ''}`
}

/** A routing path as many servers read it: with escaped slashes decoded, and without `;parameters`. */
export function lenientPath(path: string): string {
  if (!/[%;]/.test(path)) return path
  return routingPath(path.replace(/%2F|%5C/g, '/').replace(/;[^/]*/g, ''))
}

/** A path from a file, spelled as a request's would be. */
export function writtenPath(path: string): string {
  return routingPath(
    path.replace(/[^!-~]+/g, (text) => Buffer.from(text).toString('hex').replace(/../g, '%$&'))
  )
}

/** What follows a stripped prefix. Stripping `/a` from `/a../b` must not leave a way out of the service's path. */
export function restOfPath(path: string, strippedLength: number): string {
  return path.slice(strippedLength).replace(/^\.{0,2}(\/|$)/, '')
}

/** Joins with exactly one slash. With no rest, a closing slash is the request's own. */
export function joinPath(base: string, rest: string, requestPath: string): string {
  const stem = base.endsWith('/') ? base.slice(0, -1) : base
  if (rest !== '') return `${stem}/${rest}`
  if (requestPath === '/') return base
  return requestPath.endsWith('/') || stem === '' ? `${stem}/` : stem
}
