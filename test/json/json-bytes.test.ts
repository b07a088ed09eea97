import assert from 'node:assert/strict'
import fc from 'fast-check'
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
  fc.assert(
    fc.property(fc.string({ unit, size: 'medium' }), (text) => {
      const quoted = Buffer.from(JSON.stringify(text))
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
      for (let padding = 0; padding < 2100; padding++) {
        const quoted = Buffer.from(JSON.stringify('"'.repeat(20) + 'x'.repeat(padding) + run))
        assert.equal(closingQuote(Buffer.concat([quoted, Buffer.from(',"next"')]), 1), quoted.length - 1)
      }
      const long = Buffer.from(JSON.stringify(`x${run}`.repeat(2_000_000)))
      assert.equal(closingQuote(long, 1), long.length - 1)
    }
  }
)

t.test('the members that are visited are those that JSON.parse finds', async () => {
  const wanted = ['a', 'ab', 'ba', 'é', 'q"']
  const objects = fc.dictionary(fc.oneof(fc.constantFrom(...wanted), fc.string()), fc.jsonValue())
  fc.assert(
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
