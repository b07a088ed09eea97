import t from 'tap'
import { onEachBackend } from '../support/backends.js'
import { manualClock } from '../support/clock.js'
import { open, startProxy, tokenFilter, until, uses } from '../support/proxy.js'

/** The `subject` option counts arrivals; the body has been sent with the headers, so it is read a turn later. */
async function waitingProxy(t, rule, { filter, ...options } = {}) {
  let arrivals = 0
  const proxy = await startProxy(t, {
    filters: [tokenFilter({ estimation: { strategy: 'max_tokens' }, max_wait: '20s', ...rule }, filter)],
    subject: () => void arrivals++,
    handle() {},
    ...options
  })
  const arrive = async (start) => {
    const before = arrivals
    const call = start()
    await until(() => arrivals > before)
    await proxy.app.inject({ method: 'GET', url: '/v1/models', headers: { 'x-probe': '1' } })
    return { call }
  }
  const calls = () => proxy.upstream.requests.filter(({ method }) => method === 'POST')
  const { handle } = proxy.upstream
  proxy.upstream.handle = (request, response) =>
    request.method === 'GET' ? response.end() : handle(request, response)
  return {
    ...proxy,
    arrive,
    ask: (tokens, headers) => arrive(() => proxy.post({ max_tokens: tokens }, { headers })),
    forwarded: () => calls().map(({ body }) => JSON.parse(body).max_tokens),
    async finish(index, output) {
      uses({ output })(undefined, (await until(() => calls()[index])).response)
    }
  }
}

onEachBackend(t, (t, backend) => {
  t.test('a refund wakes those who wait, first come first served', async (t) => {
    const { ask, finish, forwarded } = await waitingProxy(
      t,
      {},
      { filter: { backend: backend() }, clock: manualClock() }
    )
    const calls = [await ask(900), await ask(950), await ask(100)]
    t.same(forwarded(), [900], 'the small call does not pass the large one')
    await finish(0, 10)
    await until(() => forwarded().length === 2)
    await finish(1, 10)
    await finish(2, 10)
    t.same(forwarded(), [900, 950, 100])
    t.has(await Promise.all(calls.map(({ call }) => call)), Array(3).fill({ status: 200 }))
  })

  t.test('a freed slot wakes the next call', async (t) => {
    const rule = { algorithm: 'concurrency', capacity: 1 }
    const { ask, finish, forwarded } = await waitingProxy(t, rule, {
      filter: { backend: backend() },
      clock: manualClock()
    })
    const calls = [await ask(1), await ask(2), await ask(3)]
    for (const index of [0, 1, 2]) {
      await until(() => forwarded().length > index)
      t.equal(forwarded().length, index + 1)
      await finish(index, 1)
    }
    await Promise.all(calls.map(({ call }) => call))
    t.same(forwarded(), [1, 2, 3])
  })
})

const bucket = { algorithm: 'token_bucket', capacity: 1000, refill_rate: 10 }

t.test('time wakes a call that will soon fit, and one that will not is refused at once', async (t) => {
  const clock = manualClock()
  const { ask, forwarded, metric } = await waitingProxy(t, bucket, { clock, handle: uses({ output: 1000 }) })
  await (
    await ask(1000)
  ).call
  t.has(await (await ask(201)).call, { status: 429, headers: { 'retry-after': '21' } })
  const { call } = await ask(100)
  clock.advance(9999)
  t.same(forwarded(), [1000])
  clock.advance(1)
  t.equal((await call).status, 200)
  t.same(
    [
      await metric('requests_total', { result: 'admitted' }),
      await metric('requests_total', { result: 'denied' })
    ],
    [2, 1]
  )
})

t.test('at max_wait those still waiting are refused', async (t) => {
  const clock = manualClock()
  const { ask, finish } = await waitingProxy(t, {}, { clock })
  const [held, first, second] = [await ask(1000), await ask(500), await ask(500)]
  clock.advance(20_000)
  t.has(await Promise.all([first.call, second.call]), [{ status: 429 }, { status: 429 }])
  await finish(0, 1)
  await held.call
})

t.test('a client that leaves gives up its place', async (t) => {
  const { ask, arrive, url, forwarded, finish } = await waitingProxy(t, {}, { clock: manualClock() })
  const held = await ask(900)
  const leaver = await arrive(() => open(url, { body: { max_tokens: 950 } }))
  const behind = await ask(100)
  leaver.call.destroy()
  await finish(1, 1)
  await finish(0, 1)
  await Promise.all([held.call, behind.call])
  t.same(forwarded(), [900, 100])
})

t.test('the queue is bounded, and other keys and hopeless calls do not wait in it', async (t) => {
  const options = { clock: manualClock(), filter: { key: { header: 'x-k', missing: 'fallback' } } }
  const { ask, finish, forwarded } = await waitingProxy(t, { max_waiting: 2 }, options)
  const calls = [await ask(900), await ask(200)]
  t.match(await (await ask(5000)).call, { status: 429, text: 'can never fit' })
  calls.push(await ask(300))
  t.match(await (await ask(1)).call, { status: 429, text: 'Earlier requests are waiting' })
  calls.push(await ask(7, { 'x-k': 'other' }))
  await until(() => forwarded().length === 2)
  for (const index of [0, 1, 2, 3]) await finish(index, 1)
  await Promise.all(calls.map(({ call }) => call))
  t.same(forwarded().slice(0, 2), [900, 7])
})
