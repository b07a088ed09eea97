import zlib from 'node:zlib'

const { BROTLI_OPERATION_FLUSH, BROTLI_PARAM_LGWIN, BROTLI_PARAM_QUALITY, Z_SYNC_FLUSH } = zlib.constants
const params = { [BROTLI_PARAM_QUALITY]: 1, [BROTLI_PARAM_LGWIN]: 16 }

/** With `isOpen`, the result decodes to all of `bytes` but has no end, like a stream that will go on. */
export function encode(bytes, coding, { isOpen = false } = {}) {
  if (coding === 'identity') return bytes
  if (coding === 'br')
    return zlib.brotliCompressSync(bytes, {
      params,
      finishFlush: isOpen ? BROTLI_OPERATION_FLUSH : undefined
    })
  return zlib[`${coding}Sync`](bytes, { level: 1, finishFlush: isOpen ? Z_SYNC_FLUSH : undefined })
}

export const codingHeader = (coding) => (coding === 'identity' ? {} : { 'content-encoding': coding })

export function decode(bytes, coding = 'identity') {
  if (coding === 'identity') return bytes
  return coding === 'br' ? zlib.brotliDecompressSync(bytes) : zlib.unzipSync(bytes)
}
