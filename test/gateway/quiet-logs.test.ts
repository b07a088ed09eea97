import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import t from 'tap'
import { send, startUpstream } from '../support/proxy.js'
import { launch } from './process.js'
import { kong, serve, tempFile } from './support.js'

t.test('the bytes of a request that cannot be parsed are not logged', async (t) => {
  const lines = []
  const gateway = await serve(t, kong(), {
    logger: { level: 'trace', stream: { write: (line) => lines.push(line) } }
  })
  for (const url of [gateway.url, gateway.adminUrl]) {
    const socket = connect(Number(new URL(url).port), '127.0.0.1')
    socket.write('GET / HTTP/1.1\r\nauthorization: Bearer ada-key\r\nno colon\r\n\r\n')
    t.match(await text(socket), /^HTTP\/1.1 400/)
  }
  t.equal(lines.filter((line) => line.includes('Parse Error')).length, 2)
  for (const spelling of ['ada-key', Buffer.from('ada-key').join()]) t.notMatch(lines.join(), spelling)
})

t.test('a call to the second listener by mistake is told so, without its key', async (t) => {
  const { adminUrl } = await serve(t, kong())
  const [lost, broken] = [
    await send(adminUrl, { method: 'GET', path: '/v1/models?apikey=ada-key' }),
    await send(adminUrl, { method: 'GET', path: '/%zz?apikey=ada-key' })
  ]
  t.same([lost.status, broken.status], [404, 400])
  t.match(lost.text, /the proxy has its own port.*PRAXIS_ADMIN_TOKEN/)
  t.notMatch(lost.text + broken.text, 'ada-key')
})

t.test('there is no access log on a Fastify without LogController either', async (t) => {
  const [upstream, { file }] = [await startUpstream(t), await tempFile(t, kong())]
  const script = `
    import { createRequire } from 'node:module'
    delete createRequire(import.meta.url)('fastify').LogController
    const { createGateway } = await import('fastify-praxis-rate-limit/gateway')
    const app = await createGateway(${JSON.stringify(file)})
    app.log.info('status ' + (await app.inject('/?apikey=ada-key')).statusCode)
    await app.close()`
  const { stdout } = await launch(t, ['--input-type=module', '-e', script], { UPSTREAM: upstream.url }).ended
  t.match(stdout, 'status 200')
  t.notMatch(stdout, 'ada-key')
})
