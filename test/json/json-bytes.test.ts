import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { JsonBytes, keysNamed } from '../../lib/json/json-bytes.js'
import { closingQuote } from '../../lib/json/syntax.js'
import { runs } from './fuzz.js'

t.test('a string ends at its closing quote, however its escapes fall', async () => {
  const unit = fc.constantFrom(
    '"',
    '\\',
    'a',
    'é',
    '¢',
    'ܢ',
    '\n',
    'x'.repeat(23),
    '"'.repeat(9),
    '"'.repeat(300)
  )
  await fc.assert(
    fc.property(fc.string({ unit, size: 'medium' }), fc.nat(40), (text, offset) => {
      // At any place in a larger buffer, with a quote after it that must not be seen.
      const quoted = Buffer.from(`${'\\'.repeat(offset)}${JSON.stringify(text)}"`).subarray(offset, -1)
      assert.equal(closingQuote(Buffer.concat([quoted, Buffer.from(',"next"')]), 1), quoted.length - 1)
      assert.equal(closingQuote(quoted.subarray(0, -1), 1), -1)
    }),
    runs(2000)
  )
})

t.test(
  'a long string full of quotes ends at the right place, wherever a run of backslashes lies',
  async () => {
    for (const run of ['"', '\\"', '\\\\"', '\\']) {
      for (let padding = 0; padding < 4200; padding++) {
        const quoted = Buffer.from(JSON.stringify('"'.repeat(20) + 'x'.repeat(padding) + run))
        assert.equal(closingQuote(Buffer.concat([quoted, Buffer.from(',"next"')]), 1), quoted.length - 1)
      }
      const long = Buffer.from(JSON.stringify(`x${run}`.repeat(2_000_000)))
      assert.equal(closingQuote(long, 1), long.length - 1)
    }
  }
)

t.test('the end of a string is not lost among escapes, or behind bytes that are not UTF-8', async () => {
  const text = fc.string({ unit: fc.constantFrom('\\"', '\\n', 'a', '\xa2', '\xdc'), size: 'medium' })
  const ending = fc.constantFrom('', '\\\\', '\\"', '\xdc')
  await fc.assert(
    fc.property(text, ending, text, (inside, last, after) => {
      const string = `"${'\\"'.repeat(20)}${inside}${last}`
      const bytes = Buffer.from(`${string}"${after}${' '.repeat(40)}"`, 'latin1')
      assert.equal(closingQuote(bytes, 1), string.length)
    }),
    runs(5000)
  )
})

t.test('the members that are visited are those that JSON.parse finds', async () => {
  const wanted = ['a', 'ab', 'ba', 'é', 'q"']
  const objects = fc.dictionary(fc.oneof(fc.constantFrom(...wanted), fc.string()), fc.jsonValue())
  await fc.assert(
    fc.property(objects, fc.nat(2), (object, indent) => {
      const text = JSON.stringify(object, null, indent)
      const json = new JsonBytes(Buffer.from(text))
      const found = []
      const isJson = json.rootMembers(keysNamed(wanted), (name, start, end) => {
        const isContainer = json.isObject(start) || json.isArray(start)
        found.push([
          name,
          isContainer ? JSON.parse(json.bytes.toString('utf8', start, end)) : json.shallowValue(start, end)
        ])
      })
      assert.ok(isJson)
      assert.deepEqual(
        found,
        Object.entries(JSON.parse(text)).filter(([name]) => wanted.includes(name))
      )
    }),
    runs(2000)
  )
})
