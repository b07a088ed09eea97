import { closest, distance } from 'fastest-levenshtein'

/** A sentence that names the nearest of `known`, or nothing when none is near. */
export function suggestion(written: string, known: readonly string[]): string {
  if (known.length === 0) return ''
  const nearest = closest(written.toLowerCase(), known)
  // Two swapped letters are two edits, however short the name.
  const mostEdits = Math.max(2, Math.ceil(written.length / 3))
  const isNear = distance(written.toLowerCase(), nearest.toLowerCase()) <= mostEdits
  return isNear ? `. Did you mean "${nearest}"?` : ''
}
