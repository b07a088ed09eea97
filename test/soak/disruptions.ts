/** Faults that hit a whole gateway or the store, while calls are in flight. */
import { setTimeout as sleep } from 'node:timers/promises'
import { gatewayFile } from './gateway-file.js'

export const OPERATION_TIMEOUT_MS = 1000

async function reloadAll({ gateways }, fileFor, shouldLoad) {
  for (const gateway of gateways.filter(({ reloads }) => reloads)) {
    if ((await gateway.reload(fileFor(gateway))) !== shouldLoad)
      throw new Error(`${gateway.name} ${shouldLoad ? 'refused a good' : 'took a broken'} file`)
  }
}

export const DISRUPTIONS = {
  reload: (rig, edition) => reloadAll(rig, ({ backend }) => gatewayFile({ ...rig, backend }, edition), true),
  async 'store restart'({ store }) {
    await store.kill()
    await sleep(100)
    await store.start()
  },
  'refused reload': (rig) => reloadAll(rig, () => ({ _format_version: '3.0', services: [{}] }), false),
  async 'store freeze'({ store }) {
    store.freeze()
    await sleep(OPERATION_TIMEOUT_MS * 1.2)
    store.thaw()
  },
  async 'store connections cut'({ storeAdmin }) {
    await storeAdmin.script('FLUSH')
    await storeAdmin.client('KILL', 'TYPE', 'normal')
  }
}
