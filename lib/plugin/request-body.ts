import { Readable } from 'node:stream'
import type { FastifyRequest } from 'fastify'
import {
  parsedWithIncludeUsage,
  parsedWithOutputCap,
  withIncludeUsage,
  withOutputCap
} from '../api/body-edits.js'
import { parsedBodyFacts, readBodyFacts } from '../api/body-facts.js'
import type { Api, BodyFacts } from '../api/call.js'
import { declaredLength, isMultipart } from '../core/body-headers.js'
import type { Body, Rejection } from '../core/call.js'
import { MOST_MEMBERS, TooManyMembers } from '../json/json-bytes.js'
import type { Answer } from '../ledger/ledger.js'
import {
  READ_DEADLINE_MS,
  startsJsonObject,
  startsWideText,
  type BodyBuffer,
  type Stop
} from './body-buffer.js'
import { codingOf, createDecoder } from './encodings.js'
import { applyEdit, join, joinBriefly, toBuffer, type Pieces } from './pieces.js'

const SIGNATURE = /^(?:AWS4-|Signature )/i

const DIGEST_HEADERS = ['content-digest', 'repr-digest', 'digest', 'content-md5']

/** Stands in for a request stream that we have read. It lets go of the bytes as it gives them. */
class Replay extends Readable {
  private unread: Buffer[] | undefined

  constructor(private readonly takeBytes: () => Pieces | undefined) {
    // Pieces that waited in the stream's buffer would be copied into one.
    super({ highWaterMark: 0 })
  }

  override _read(): void {
    this.unread ??= this.takeBytes()?.toReversed() ?? []
    this.push(this.unread.pop() ?? null)
  }
}

/** The body of one request: read once, perhaps edited, and handed on. */
export class RequestBody implements Body {
  kind: Body['kind'] = 'none'
  facts: BodyFacts | undefined
  size = 0
  refusal: Rejection | undefined
  /** What goes upstream, where we have taken it from a stream. */
  private wire: Pieces | undefined
  /** The JSON text. It differs from `wire` while that is compressed. */
  private json: Pieces | undefined
  private replay: Replay | undefined
  /** The values of a form's `model` field, once it has been read. */
  private formModels: unknown[] | undefined

  constructor(
    private readonly request: FastifyRequest,
    private readonly api: Api,
    private readonly buffer: BodyBuffer
  ) {}

  get model(): string | undefined {
    const named = this.formModels?.length === 1 ? this.formModels[0] : this.facts?.model
    return typeof named === 'string' ? named : undefined
  }

  /** The body should name the model, but we cannot tell which the provider will read. */
  get hidesModel(): boolean {
    if (this.facts) return this.facts.modelIsAmbiguous
    if (this.formModels) return this.formModels.length > 0 && this.model === undefined
    return this.kind === 'malformed' || (this.kind === 'upload' && this.api !== 'other')
  }

  /** The bytes that `request.body` will give, unless something else has replaced it. */
  get unsent(): Pieces | undefined {
    return this.request.body === this.replay ? this.wire : undefined
  }

  /**
   * An edit would break the signature. Only one that is the request's credential counts: the provider
   * refuses a false one, where it would ignore any other mark that a client adds to avoid being counted.
   */
  get isSigned(): boolean {
    return SIGNATURE.test(this.request.headers.authorization ?? '')
  }

  read(): Answer<void> {
    const { body, headers } = this.request
    if (body instanceof Readable) return this.readStream(body)
    if (body === undefined) return
    if (typeof body === 'string' || Buffer.isBuffer(body)) this.readBytes([toBuffer(body)])
    else if (isMultipart(headers)) this.kind = 'upload'
    else if (typeof body !== 'object' || body === null || Array.isArray(body)) this.kind = 'malformed'
    else {
      this.kind = 'json'
      this.facts = parsedBodyFacts(body, declaredLength(headers))
      this.dropCoding()
    }
  }

  /** An upload streams through unless its model is needed, which may come after the file. */
  readForm(): Answer<void> {
    const { body, headers } = this.request
    if (this.kind !== 'upload' || this.formModels || !isMultipart(headers)) return
    if (body instanceof Readable) return this.collectForm(body)
    const field = (body as { model?: { value?: unknown } } | null)?.model
    this.formModels = field === undefined ? [] : [field?.value ?? field]
  }

  prepareOutputCap(cap: number): (() => void) | undefined {
    if (this.kind !== 'json' || this.isSigned || this.facts?.hasTwins) return undefined
    const edited = this.json
      ? applyEdit(this.json, (bytes) => withOutputCap(bytes, this.api, cap))
      : parsedWithOutputCap(this.request.body as object, this.api, cap)
    if (!edited) return undefined
    return () => {
      this.replace(edited)
      this.facts = Buffer.isBuffer(edited) ? readBodyFacts(edited) : parsedBodyFacts(edited, undefined)
    }
  }

  /** Returns whether the body was changed. */
  includeUsage(): boolean {
    if (this.kind !== 'json' || (this.replay && !this.unsent)) return false
    const { json, buffer } = this
    if (!json) {
      this.replace(parsedWithIncludeUsage(this.request.body as object))
      return true
    }
    const edited = applyEdit(json, withIncludeUsage)!
    // This edit is the last, so nothing reads the earlier text again.
    const space = this.replay && edited !== json[0] ? buffer.space : undefined
    space?.reuse(json[0]!)
    this.replace(space?.adopt([edited], edited.length) ?? edited)
    return true
  }

  release(): void {
    this.wire = this.json = undefined
    this.buffer.release()
  }

  private replace(edited: Buffer | object): void {
    const { request } = this
    for (const name of DIGEST_HEADERS) if (name in request.raw.headers) delete request.raw.headers[name]
    if (!Buffer.isBuffer(edited)) {
      request.body = edited
      return
    }
    const pieces = [edited]
    if (this.replay) {
      // An edited body goes uncompressed.
      if (this.wire !== this.json) this.dropCoding()
      this.wire = pieces
    } else request.body = typeof request.body === 'string' ? edited.toString() : edited
    this.json = pieces
    const { headers } = request.raw
    if (headers['content-length'] !== undefined) headers['content-length'] = String(edited.length)
  }

  /** What goes upstream is plain, and the header must not say otherwise. */
  private dropCoding(): void {
    delete this.request.raw.headers['content-encoding']
  }

  private readBytes(pieces: Pieces): void {
    const bytes = joinBriefly(pieces)
    if (this.refusesAsWide(bytes)) return
    const isJson = startsJsonObject(bytes)
    if (isJson === false) this.kind = 'upload'
    if (!isJson) return
    this.json = pieces
    this.size = bytes.length
    try {
      this.facts = readBodyFacts(bytes)
      this.kind = this.facts ? 'json' : 'malformed'
    } catch (error) {
      if (!(error instanceof TooManyMembers)) throw error
      this.refuse(413, `The request body has more than ${MOST_MEMBERS} fields at its top levels.`)
    }
  }

  private async readStream(source: Readable): Promise<void> {
    const { request } = this
    const coding = codingOf(request.headers['content-encoding'])
    const length = Number(request.headers['content-length'] ?? 0)
    const { stop, chunks } = await this.buffer.collect(source, coding === undefined, length)
    if (stop !== 'ended') return this.stopReading(stop, chunks)

    const wire = this.takeOver(chunks)
    if (coding === undefined) return this.readBytes(wire)
    if (source !== request.raw && startsJsonObject(joinBriefly(wire))) {
      // A hook before us has decoded the stream and left the header.
      this.dropCoding()
      return this.readBytes(wire)
    }

    const decoder = createDecoder(coding)
    if (!decoder) {
      return this.refuse(415, `The request's content-encoding cannot be read. Use gzip, deflate, br or none.`)
    }
    const decoded = await this.buffer.collect(decoder.end(join(wire)), true, 0)
    decoder.destroy()
    if (decoded.stop === 'ended') this.readBytes(decoded.chunks)
    else if (decoded.stop === 'broken') this.refuse(400, `The request body is not valid ${coding} data.`)
    else this.stopReading(decoded.stop, decoded.chunks)
  }

  private takeOver(chunks: Pieces): Pieces {
    this.request.body = this.replay = new Replay(() => {
      const bytes = this.wire
      this.release()
      return bytes
    })
    return (this.wire = chunks)
  }

  private async collectForm(source: Readable): Promise<void> {
    const { headers } = this.request
    if (!this.replay) {
      const { stop, chunks } = await this.buffer.collect(
        source,
        false,
        Number(headers['content-length'] ?? 0)
      )
      if (stop !== 'ended') return this.stopReading(stop, chunks)
      this.takeOver(chunks)
    }
    const response = new Response(join(this.wire ?? []), {
      headers: { 'content-type': headers['content-type']! }
    })
    this.formModels = await response.formData().then(
      (form) => form.getAll('model'),
      () => [undefined]
    )
  }

  /** Python's servers would read JSON in UTF-16 or UTF-32, whose model and cap we cannot see. */
  private refusesAsWide(bytes: Buffer): boolean {
    if (this.api === 'other' || this.api === 'bedrock_invoke' || !startsWideText(bytes)) return false
    this.refuse(415, 'The request body must be JSON in UTF-8.')
    return true
  }

  private stopReading(stop: Exclude<Stop, 'ended'>, chunks: Pieces): void {
    this.buffer.release()
    if (stop === 'not_json') {
      if (!this.refusesAsWide(join(chunks))) this.kind = 'upload'
    } else if (stop === 'too_large')
      this.refuse(413, `The request body is larger than ${this.buffer.limits.maxBodyBytes} bytes.`)
    else if (stop === 'too_slow')
      this.refuse(408, `The request body did not arrive within ${READ_DEADLINE_MS / 1000} s.`)
    else if (stop === 'broken') this.refuse(400, 'The request body could not be read to its end.')
    else this.refuse(503, 'The gateway is holding too many request bodies. Try again shortly.', 1)
  }

  private refuse(status: number, message: string, retryAfterSeconds?: number): void {
    this.kind = 'malformed'
    // The rest of the body stays unread, so the connection cannot carry another request.
    const isCutShort = !this.replay && this.request.raw.httpVersionMajor < 2
    this.refusal = {
      status,
      message,
      retryAfterSeconds,
      headers: isCutShort ? { connection: 'close' } : undefined
    }
  }
}
