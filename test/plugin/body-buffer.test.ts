import { PassThrough } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { systemClock } from '../../lib/clock.js'
import { BodyBuffer } from '../../lib/plugin/body-buffer.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

t.test('a request that is still open does not keep the body that was read from it', async (t) => {
  const request = new PassThrough().end('{"model":"m"}')
  const buffer = new BodyBuffer({ maxBodyBytes: 100, maxBufferedBytes: 100 }, systemClock)
  const body = await buffer.collect(request, true, 0).then(({ chunks }) => new WeakRef(chunks))
  buffer.release()
  await setImmediate()
  collectGarbage()
  t.equal(body.deref(), undefined)
  t.doesNotThrow(() => request.emit('error', new Error('reset')), 'a late error is still handled')
})
