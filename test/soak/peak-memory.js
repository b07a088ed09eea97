// Sampled, because on Linux `maxRSS` starts from that of the parent process.
let peak = 0

export const peakBytes = () => (peak = Math.max(peak, process.memoryUsage.rss()))

setInterval(peakBytes, 20).unref()
