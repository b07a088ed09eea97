import type { Matcher, RequestHead, Route } from '../description.js'

export interface RouteMatch {
  readonly route: Route
  /** How much of the path the route's prefix or pattern took. */
  readonly length: number
  /** The matcher's place in the order. The lowest wins. */
  readonly rank: number
}

interface Entry extends Matcher {
  readonly rank: number
}

/** Finds the first matcher that fits. They are indexed by prefix, so a thousand paths cost what ten do. */
export class RouteTable {
  private readonly byPrefix = new Map<string, Entry[]>()
  private readonly prefixLengths: number[]

  constructor(matchers: readonly Matcher[]) {
    matchers.forEach((matcher, rank) => {
      if (!this.byPrefix.has(matcher.prefix)) this.byPrefix.set(matcher.prefix, [])
      this.byPrefix.get(matcher.prefix)!.push({ ...matcher, rank })
    })
    this.prefixLengths = [...new Set(matchers.map(({ prefix }) => prefix.length))].sort((a, b) => b - a)
  }

  find(request: RequestHead, path: string): RouteMatch | undefined {
    let found: RouteMatch | undefined
    for (const prefixLength of this.prefixLengths) {
      const entries = prefixLength <= path.length && this.byPrefix.get(path.slice(0, prefixLength))
      if (!entries) continue
      for (const { rank, route, pattern, conditions } of entries) {
        if (found && rank > found.rank) break
        if (!conditions.every((holds) => holds(request, path))) continue
        const search = pattern?.matcher(path)
        if (search && !search.lookingAt()) continue
        found = { route, length: search ? search.end() : prefixLength, rank }
      }
    }
    return found
  }
}

/** Each line of a header on its own. Node joins them with commas, which one line may also hold. */
export function headerLines({ headers, raw }: RequestHead, name: string): readonly string[] {
  const value = headers[name]
  if (typeof value !== 'string') return Array.isArray(value) ? value : []
  if (!value.includes(', ')) return [value]
  return raw.rawHeaders.filter(
    (_, index) => index % 2 === 1 && raw.rawHeaders[index - 1]!.toLowerCase() === name
  )
}

/** The `Host` header in lower case, as a name and a port. */
export function splitHost(host = ''): { name: string; port: string | undefined } {
  const [, name = '', port] = /^(.*?)(?::(\d+))?$/s.exec(host.toLowerCase())!
  return { name, port }
}
