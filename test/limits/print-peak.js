import { peakBytes } from '../soak/peak-memory.js'

process.on('exit', () => console.error(`peak ${peakBytes()}`))
