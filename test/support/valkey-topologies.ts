import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { eventually, freePort, spawnValkey } from './valkey.js'

const SLOT_RANGES = [
  [0, 5460],
  [5461, 10922],
  [10923, 16383]
]

/** Three primaries that share the slots. Each server has its `admin` client and node `id`. */
export async function startCluster(t) {
  const servers = []
  for (const range of SLOT_RANGES) {
    const busPort = await freePort()
    const server = await spawnValkey(t, { config: ['cluster-enabled yes', `cluster-port ${busPort}`] })
    const admin = server.connect()
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', ...range)
    await admin.call('CLUSTER', 'SET-CONFIG-EPOCH', servers.length + 1)
    for (const other of servers) await admin.call('CLUSTER', 'MEET', '127.0.0.1', other.port, other.busPort)
    servers.push({ ...server, admin, busPort, id: await admin.call('CLUSTER', 'MYID') })
  }
  for (const { admin } of servers) {
    await eventually(async () => /cluster_state:ok/.test(await admin.call('CLUSTER', 'INFO')))
  }
  return { servers, connection: { kind: 'cluster', nodes: servers.map(({ url }) => url) } }
}

/** A primary and its replica, which need a password, behind three sentinels, which need another. */
export async function startSentinels(t) {
  const [password, sentinelPassword] = ['data-secret', 'sentinel-secret']
  const config = [`requirepass ${password}`, `masterauth ${password}`, 'repl-diskless-sync-delay 0']
  const primary = await spawnValkey(t, { config })
  const replica = await spawnValkey(t, { config: [...config, `replicaof 127.0.0.1 ${primary.port}`] })
  primary.admin = primary.connect({ password })
  replica.admin = replica.connect({ password })
  await eventually(async () => /state=online/.test(await primary.admin.info('replication')))
  const sentinels = []
  while (sentinels.length < 3) {
    const sentinel = await spawnValkey(t, {
      sentinel: true,
      config: [
        `requirepass ${sentinelPassword}`,
        `sentinel monitor quota 127.0.0.1 ${primary.port} 2`,
        `sentinel auth-pass quota ${password}`,
        'sentinel down-after-milliseconds quota 1500',
        'sentinel failover-timeout quota 3000'
      ]
    })
    sentinels.push({ ...sentinel, admin: sentinel.connect({ password: sentinelPassword, protocol: 2 }) })
  }
  const endpoints = sentinels.map(({ url }) => url)
  return {
    primary,
    replica,
    sentinels,
    connection: {
      kind: 'sentinel',
      endpoints,
      serviceName: 'quota',
      password,
      sentinelPassword,
      discoveryTimeoutMs: 30_000
    },
    /** Waits until the sentinels know each other and the replica. */
    async canFailOver() {
      for (const { admin } of sentinels) {
        await eventually(async () => /slaves=1,sentinels=3/.test(await admin.info('sentinel')))
      }
    }
  }
}

/** A relay in front of a server, which can lose what passes through it. */
export async function startRelay(t, server) {
  const sockets = new Set()
  let onReply
  let isSilent = false
  const listener = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: server.port, host: '127.0.0.1', noDelay: true })
    for (const socket of [near, far]) {
      sockets.add(socket)
      socket.on('error', () => {})
      socket.on('close', () => [near, far].forEach((end) => sockets.delete(end.destroy())))
    }
    near.pipe(far)
    far.on('data', (chunk) => {
      if (onReply) onReply(far)
      else if (!isSilent) near.write(chunk)
    })
  }).listen(0, '127.0.0.1')
  await once(listener, 'listening')
  const cut = () => sockets.forEach((socket) => socket.destroy())
  t.teardown(() => {
    cut()
    listener.close()
  })
  const { port } = listener.address()
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    cut,
    /** Cuts the connection in place of the next reply. Resolves when it has. */
    loseNextReply: () =>
      new Promise((resolve) => {
        onReply = (far) => {
          onReply = undefined
          resolve(far.destroy())
        }
      }),
    /** Commands still run, but their replies vanish until the returned function is called. */
    loseReplies() {
      isSilent = true
      return () => {
        isSilent = false
        cut()
      }
    }
  }
}
