import { startValkey } from './valkey.js'

/** Runs `define` for each backend. It gets a function that gives a `backend` block with an empty namespace. */
export function onEachBackend(t, define) {
  t.test('memory', async (t) => define(t, () => undefined))
  t.test('valkey', async (t) => {
    const { url } = await startValkey(t)
    let namespaces = 0
    define(t, () => ({
      kind: 'valkey',
      url,
      namespace: `test-${namespaces++}`,
      // A loaded machine must not look like an outage.
      connect_timeout: '20s',
      operation_timeout: '20s'
    }))
  })
}
