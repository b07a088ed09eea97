import { once } from 'node:events'
import http from 'node:http'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import t from 'tap'
import { perSubject, startAdmin, TOKEN } from '../admin/support.js'
import { kong, serve } from '../gateway/support.js'
import { CHAT, until } from '../support/proxy.js'
import { jsonOfSize, MIB, startCapped } from './capped.js'

const prompt = (size) => jsonOfSize(size, (content) => ({ messages: [{ content }], max_tokens: 7 }))
const estimateFor = (body) => Math.ceil(body.length / 4) + 7

/** Declares `length` bytes, sends `start`, and waits. */
function startUpload(url, length, start) {
  const request = http.request(url + CHAT, {
    method: 'POST',
    agent: false,
    headers: { 'content-length': length }
  })
  request.on('error', () => {}).write(start)
  return request
}

const gateway = await startCapped(
  t,
  {},
  { key: [{ header: { name: 'x-key', missing: 'fallback' } }, { model: {} }] }
)
const named = { headers: { 'x-model': 'm' } }

t.test('a key part of 2,048 characters is taken, and one more gets 400', async (t) => {
  const withKey = (length) => ({ headers: { 'x-key': 'k'.repeat(length) } })
  t.has(await gateway.charged({ model: 'm'.repeat(2048) }, withKey(2048)), { status: 200 })
  const refusal = { status: 400, text: 'at most 2048 characters' }
  t.match(await gateway.post({ model: 'm' }, withKey(2049)), refusal)
  t.match(await gateway.post({ model: 'm'.repeat(2049) }), refusal)
  t.match(await gateway.post({ model: 'm'.repeat(4 * MIB) }), refusal)
})

t.test('request headers past 16 KiB get 431', async (t) => {
  const padded = (size) => ({ headers: { 'x-padding': 'x'.repeat(size) } })
  t.has(await gateway.charged({ model: 'm' }, padded(15_000)), { status: 200 })
  t.has(await gateway.post({ model: 'm' }, padded(16 * 1024)), { status: 431 })
})

t.test('no shape of body costs more than its bytes, or hides the cap that follows it', async (t) => {
  const shapes = {
    'a million levels of arrays': `"a":${'['.repeat(1e6)}${']'.repeat(1e6)}`,
    'a million levels of objects': `"messages":${'{"content":'.repeat(1e6)}1${'}'.repeat(1e6)}`,
    '500,000 fields with the cap': Array.from({ length: 499_999 }, (_, n) => `"f${n}":0`).join(),
    'one field 500,000 times': Array(499_999).fill('"max_tokens":1').join(),
    '100,000 messages': `"messages":[${Array(1e5).fill('{"role":"user","content":"Why are there tides?"}')}]`,
    'two million escapes': `"a":"${'\\"'.repeat(2e6)}"`
  }
  for (const [name, fields] of Object.entries(shapes)) {
    const body = `{${fields},"max_tokens":7}`
    t.has(await gateway.charged(body, named), { status: 200, record: { estimate: estimateFor(body) } }, name)
  }
  await gateway.staysUnder(t, 300)
})

t.test('a body with more than 500,000 fields gets 413', async (t) => {
  const body = `{${Array(500_001).fill('"a":0')}}`
  t.match(await gateway.post(body, named), { status: 413, text: 'more than 500000 fields' })
})

t.test('an output cap past a billion tokens is held as a billion', async (t) => {
  const body = '{"max_tokens":1000000001}'
  t.has((await gateway.charged(body, named)).record, { estimate: Math.ceil(body.length / 4) + 1e9 })
})

t.test("a body's tools may name 16 models; with more, the model cannot be read", async (t) => {
  const naming = (length) => ({ model: 'm', tools: Array.from({ length }, (_, n) => ({ model: `m${n}` })) })
  t.has(await gateway.charged(naming(16)), { status: 200 })
  t.has(await gateway.post(naming(17)), { status: 400 })
})

t.test('a body in 100,000 chunks of one byte is read', async (t) => {
  const body = prompt(100_000)
  const index = gateway.records.length
  const socket = connect(new URL(gateway.url).port, '127.0.0.1')
  const head = `POST ${CHAT} HTTP/1.1\r\nhost: a\r\nx-model: m\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n`
  socket.write(`${head}${body.replace(/./g, '1\r\n$&\r\n')}0\r\n\r\n`)
  t.match(await text(socket), /^HTTP\/1.1 200/)
  t.has(await until(() => gateway.records[index]), { estimate: estimateFor(body) })
  await gateway.staysUnder(t, 300)
})

t.test('a body of 64 MiB is taken, and one byte more gets 413, however it is sent', async (t) => {
  const body = prompt(64 * MIB)
  t.has(await gateway.charged(body, named), { status: 200, record: { estimate: estimateFor(body) } })

  const declared = startUpload(gateway.url, body.length + 1, '{')
  t.equal((await once(declared, 'response'))[0].destroy().statusCode, 413)

  const spaces = gzipSync(Buffer.alloc(MIB, ' '))
  const gzipped = { headers: { 'content-encoding': 'gzip' } }
  for (const mebibytes of [64, 4096]) {
    const bomb = Buffer.concat([gzipSync('{'), ...Array(mebibytes).fill(spaces)])
    t.match(await gateway.post(bomb, gzipped), { status: 413, text: 'larger than 67108864 bytes' })
  }
  await gateway.staysUnder(t, 500)
})

t.test('unfinished uploads hold no more than max_buffered_bytes between them', async (t) => {
  const { url, probe, post, staysUnder } = await startCapped(t, {}, { max_buffered_bytes: 16 * MIB })
  const before = (await probe()).bufferBytes
  const start = Buffer.from(prompt(4 * MIB))
  const uploads = Array.from({ length: 100 }, () => startUpload(url, start.length + 1, start))
  let refused = 0
  for (const upload of uploads)
    upload.on('response', (response) => response.resume()).on('close', () => refused++)
  await until(() => refused >= 96)
  await until(async () => (await probe()).bufferBytes - before < 20 * MIB)
  for (const upload of uploads) upload.destroy()
  t.ok(await until(async () => (await post(start).catch(() => {}))?.status === 200), 'the room comes back')
  await staysUnder(t, 300)
})

t.test('under a size limit, a chunked body that stalls past its first 64 KiB gets 408', async (t) => {
  const { url, clock, upstream } = await serve(t, kong({ plugins: [{ name: 'request-size-limiting' }] }))
  const stalled = http.request(url + CHAT, { method: 'POST', agent: false })
  stalled.on('error', () => {}).write('x'.repeat(64 * 1024 + 1))
  await until(() => clock.hasTimer(300_000))
  clock.advance(300_000)
  const [response] = await once(stalled, 'response')
  t.has(response.resume(), { statusCode: 408, headers: { connection: 'close' } })
  t.equal(upstream.requests.length, 0)
})

t.test('the admin API takes a body of 64 KiB, and one byte more gets 413', async (t) => {
  const { api } = await startAdmin(t, perSubject())
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' }
  const query = JSON.stringify({ rule: 'all', key: { subject: 'ada' } })
  t.equal((await api('read', query.padEnd(64 * 1024), headers)).statusCode, 200)
  t.equal((await api('read', query.padEnd(64 * 1024 + 1), headers)).statusCode, 413)
})
