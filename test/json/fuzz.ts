import * as fc from 'fast-check'

/** Settings for a seeded property. FUZZ_FACTOR multiplies the runs for a longer search. */
export function runs(count: number): { seed: number; numRuns: number } {
  return { seed: 20_270_102, numRuns: count * Number(process.env.FUZZ_FACTOR ?? 1) }
}

export const pieceSizes = fc.array(
  fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 900 }), fc.constant(20_000)),
  { minLength: 1, maxLength: 6 }
)

const JUNK = [
  '',
  ...'"\\{}[]:,-9\n\r\0',
  '\n\n',
  'data:',
  '"usage":',
  '"text":"',
  '1e999',
  'null',
  '\\u00',
  '\xff'
]

/** Up to six places of one of `samples` are overwritten, and it may be cut short. */
export function damaged(samples: Buffer[]): fc.Arbitrary<Buffer> {
  const damage = fc.tuple(fc.nat(), fc.nat(8), fc.constantFrom(...JUNK))
  return fc
    .tuple(fc.constantFrom(...samples), fc.array(damage, { maxLength: 6 }), fc.option(fc.nat(), { freq: 2 }))
    .map(([sample, damages, cut]) => {
      let text = sample.toString('latin1')
      for (const [place, length, junk] of damages) {
        const at = place % (text.length + 1)
        text = text.slice(0, at) + junk + text.slice(at + length)
      }
      return Buffer.from(cut === null ? text : text.slice(0, cut % (text.length + 1)), 'latin1')
    })
}
