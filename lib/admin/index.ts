export { praxisAdmin, praxisAdmin as default, type PraxisAdminOptions } from './plugin.js'
export type { Authenticate } from './access.js'
