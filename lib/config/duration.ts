const MS_PER_UNIT: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000
}

export const DAY_MS = 86_400_000

/** Takes a duration that has passed its schema. */
export function toMilliseconds(duration: string): number {
  return parseInt(duration, 10) * MS_PER_UNIT[duration.replace(/^\d+/, '')]!
}
