// The gateway as a library, because on the memory backend only `onUsage` gives the usage records.
import { startGateway } from '../../dist/lib/gateway/index.js'

const { app, stop } = await startGateway(process.argv[2], {
  port: 0,
  adminPort: 0,
  adminToken: process.env.PRAXIS_ADMIN_TOKEN,
  onUsage: (record) => app.log.info({ record })
})
process.on('SIGHUP', () =>
  app.gateway.reload().then(
    () => app.log.info('configuration reloaded'),
    () => app.log.error('reload refused')
  )
)
process.once('SIGTERM', stop)
