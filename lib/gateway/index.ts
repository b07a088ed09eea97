export { createGateway, type Gateway, type GatewayInstance, type GatewayOptions } from './gateway.js'
export { GatewayFileError, type FileFault } from './file/faults.js'
export { startGateway, type RunningGateway, type StartOptions } from './start.js'
