// Replays recorded provider responses through a real proxy. CORPUS_DIR names a folder with a manifest.json.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import * as fc from 'fast-check'
import t from 'tap'
import { inPieces } from '../support/provider-fixtures.js'
import { sends, startProxy, tokenFilter } from '../support/proxy.js'
import { sdkCalls } from '../support/sdks.js'

const folder = process.env.CORPUS_DIR
if (!folder) throw new Error('Set CORPUS_DIR to the folder of recorded responses')

const cases = JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8')).map((entry) => ({
  ...entry,
  bytes: readFileSync(join(folder, entry.file)),
  headers: { 'content-type': entry.content_type, ...entry.response_headers }
}))
const filters = [tokenFilter({ capacity: 1e12, reserved_tokens: 1 }, { allow_unmetered: ['batch'] })]

function expectedRecord({ expected, status }) {
  if (!expected) return status < 300 ? { source: 'approximated' } : { source: 'none', cost: 0 }
  return {
    ...expected,
    source: 'reported',
    cost: Object.values(expected).reduce((sum, count) => sum + count)
  }
}

t.test('every case gives its five counts: whole, in random pieces and compressed', async (t) => {
  t.ok(cases.length > 0)
  const { post, upstream, records } = await startProxy(t, { filters })
  for (const [seed, entry] of cases.entries()) {
    const sizes = await fc.sample(fc.integer({ min: 1, max: Math.ceil(entry.bytes.length / 10) }), {
      seed,
      numRuns: 20
    })
    const encoded = {
      identity: entry.bytes,
      gzip: gzipSync(entry.bytes),
      deflate: deflateSync(entry.bytes),
      br: brotliCompressSync(entry.bytes)
    }
    for (const [coding, bytes] of Object.entries(encoded)) {
      const headers = { ...entry.headers, 'content-encoding': coding }
      const piecewise = async (_request, response) => {
        response.writeHead(entry.status, headers)
        for (const piece of inPieces(bytes, ...sizes)) await nextTurn(response.write(piece))
        response.end()
      }
      for (const handle of [sends({ headers, chunks: [bytes] }, entry.status), piecewise]) {
        upstream.handle = handle
        const response = await post({}, { path: entry.request_path })
        const found = { ...records.pop(), unchanged: response.bytes.equals(bytes) }
        t.has(found, { ...expectedRecord(entry), unchanged: true }, `${entry.id}, ${coding}`)
      }
    }
  }
})

t.test('the official SDKs are charged the same for the OpenAI and Anthropic cases', async (t) => {
  const { url, upstream, records, settled } = await startProxy(t, { filters })
  const calls = sdkCalls(url)
  for (const entry of cases.filter(({ provider }) => provider === 'openai' || provider === 'anthropic')) {
    const api = entry.request_path.match(
      /chat|completions|responses|embeddings|images|transcriptions|messages/
    )[0]
    upstream.handle = sends({ headers: entry.headers, chunks: [entry.bytes] }, entry.status)
    const status = await calls[api](entry.file.endsWith('.sse')).then(
      () => 200,
      (error) => error.status ?? error
    )
    await settled()
    t.has({ ...records.pop(), status }, { ...expectedRecord(entry), status: entry.status }, entry.id)
  }
})
