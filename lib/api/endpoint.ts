import type { Api, Endpoint } from './call.js'

const NEEDS_WORK = /[?#%\\]|\/[/.]|^[^/]/
const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/\\]*/i

const SEPARATOR = /[/\\]/

/** `decodeURIComponent` throws on a bad escape, and a path can have thousands of them. */
function decoded(segment: string): string {
  return segment.replace(/(?:%[\da-f]{2})+/gi, (run) =>
    Buffer.from(run.replaceAll('%', ''), 'hex').toString()
  )
}

function withoutDotSegments(segments: string[]): string {
  const kept: string[] = []
  for (const segment of segments) {
    if (segment === '..') kept.pop()
    else if (segment !== '.') kept.push(segment)
  }
  const last = segments.at(-1)
  return `/${kept.join('/')}${last === '.' || last === '..' ? '/' : ''}`
}

/** The one spelling of a request's path: no query, escapes, dot segments or doubled slashes. */
export function normalizePath(url: string): string {
  if (url !== '' && !NEEDS_WORK.test(url)) return url
  const end = url.search(/[?#]/)
  const path = end < 0 ? url : url.slice(0, end)
  if (path !== '' && !NEEDS_WORK.test(path)) return path

  // First as the proxy's URL parser reads it, then as a server that decodes slashes too.
  const segments = path.replace(ORIGIN, '').split(SEPARATOR)
  const forwarded = withoutDotSegments(segments.map(decoded))
  return withoutDotSegments(forwarded.split(SEPARATOR)).replace(/\/{2,}/g, '/')
}

/** Many servers also ignore path parameters and a trailing slash. */
export function barePath(normalizedPath: string): string {
  const path = normalizedPath.includes(';')
    ? normalizePath(normalizedPath.replace(/;[^/]*/g, '').replace(/[%?#]/g, encodeURIComponent))
    : normalizedPath
  return path.length > 1 && path.endsWith('/') ? path.slice(0, -1) : path
}

function metered(api: Api, { hasOutput } = { hasOutput: true }): Endpoint {
  return { api, kind: 'metered', model: undefined, hasOutput }
}

const inputOnly = { hasOutput: false }
const UNKNOWN = metered('other')

/** Calls that generate, by the end of their path. The first match wins. */
const GENERATING: readonly (readonly [RegExp, Endpoint])[] = [
  [/\/chat\/completions$/, metered('openai_chat')],
  [/\/completions$/, metered('openai_completions')],
  [/\/responses$/, metered('openai_responses')],
  [/\/(?:threads|completions)\/[^/]+\/messages$/, UNKNOWN],
  [/\/messages$/, metered('anthropic')],
  [/\/api\/(?:chat|generate)$/, metered('ollama')],
  [/\/api\/embed(?:dings)?$/, metered('ollama', inputOnly)],
  [/\/(?:embeddings|moderations)$/, metered('other', inputOnly)],
  [/\/v[12]\/(?:chat|generate)$/, metered('cohere')],
  [/\/v[12]\/(?:embed|rerank|classify)$/, metered('cohere', inputOnly)]
]

/** A model given as an ARN has a slash in it. */
const BEDROCK =
  /\/model\/(arn:[^/]+(?:\/[^/]+){1,3}|[^/]+)\/(?:(converse(?:-stream)?)|invoke(?:-with-(?:response|bidirectional)-stream)?|(count-tokens))$/i
const GOOGLE = /\/(?:models|tunedModels|endpoints)\/([^/]+):([a-z]+)$/i
const AZURE_DEPLOYMENT = /^.*\/deployments\/([^/]+)\//is
const ANTHROPIC_PATH = /\/messages\/(?:batches|count_tokens)(?:\/|$)/
const GOOGLE_PATH = /\/v1(?:alpha|beta)\d*\//

const BATCH =
  /\/(?:batches|batch\/jobs|batchpredictionjobs|model-invocation-job|async-invoke|embed-jobs|evals\/[^/]+\/runs|fine_tuning\/jobs(?:\/[^/]+\/resume)?|tuningjobs|tunedmodels|model-customization-jobs)$|:(?:batchgeneratecontent|asyncbatchembedcontent)$/

function anyEnding(endings: string[]): RegExp {
  return new RegExp(`(?:${endings.join('|')})$`)
}

const COLLECTIONS =
  'models|tunedmodels|foundation-models|inference-profiles|files|datasets|vector_stores|filesearchstores|' +
  'batches|file_batches|jobs|batchpredictionjobs|embed-jobs|tuningjobs|operations|model-invocation-jobs|' +
  'responses|conversations|interactions|cachedcontents|videos|assistants|threads|runs|containers'
const PARTS = 'content|results|input_items|items|messages|steps|events|checkpoints|documents'
const FREE_READ = anyEnding([
  `/(?:${COLLECTIONS})(?:/[^/]+(?:/(?:${PARTS})(?:/[^/]+)?)?)?`,
  // These ids may have slashes in them.
  '/v1/models/[^/]+/[^/]+',
  '/(?:model-invocation-job|async-invoke)(?:/[^/]+){0,2}',
  '/api/(?:tags|ps|version|delete)'
])
const STORED_CHAT = /\/chat\/completions\/[^/]+(?:\/messages)?$/
const FREE_POST = anyEnding([
  '/messages/count_tokens',
  '/responses/input_tokens',
  ':(?:counttokens|computetokens|fetchpredictoperation)',
  '/(?:de)?tokenize',
  '/api/show',
  '/files(?::register)?',
  '/uploads(?:/[^/]+/(?:parts|complete))?',
  `/(?:${COLLECTIONS}|uploads)/[^/]+[/:]cancel`,
  '/model-invocation-job(?:/[^/]+){1,2}/stop'
])
/** Characters at which some server would end the path or decode it again, and so miss its ending. */
const AMBIGUOUS = /[^!-~]|[;?#%]/
/** A path that goes on after a generating call, which a server that routes by prefix would still run. */
const PAST_GENERATING =
  /\/(?:completions|embeddings|converse(?:-stream)?|invoke|invoke-with-response-stream)\/|:\w*(?:content|predict)\/|\/(?:messages|responses|chat|generate)\/(?:files|uploads|tokenize)$/

function describeGoogle(model: string, action: string): Endpoint {
  if (action.endsWith('rawpredict')) {
    const api = /^claude|^count-tokens$/i.test(model) ? 'anthropic' : 'other'
    return { api, kind: model === 'count-tokens' ? 'free' : 'metered', model, hasOutput: true }
  }
  const embeds = action.includes('embed') || (action === 'predict' && model.includes('embedding'))
  return { api: 'gemini', kind: 'metered', model, hasOutput: !embeds }
}

/** The call that a POST to this path makes, if it is one that runs a model. */
function modelCall(path: string, lowerPath: string): Endpoint | undefined {
  const bedrock = BEDROCK.exec(path)
  if (bedrock) {
    const model = bedrock[1]!
    const api = bedrock[2] ? 'bedrock_converse' : 'bedrock_invoke'
    return {
      api,
      kind: bedrock[3] ? 'free' : 'metered',
      model,
      hasOutput: !/(?:amazon|cohere)\.[\w-]{0,32}(?:embed|rerank)/.test(model)
    }
  }
  const google = GOOGLE.exec(path)
  if (google) return describeGoogle(google[1]!, google[2]!.toLowerCase())
  const call = GENERATING.find(([ending]) => ending.test(lowerPath))?.[1]
  const model = AZURE_DEPLOYMENT.exec(path)?.[1]
  return model === undefined ? call : { ...(call ?? UNKNOWN), model }
}

function isFree(method: string, lowerPath: string, call: Endpoint | undefined): boolean {
  if (method === 'POST')
    return call?.kind === 'free' || (FREE_POST.test(lowerPath) && !PAST_GENERATING.test(lowerPath))
  if (method !== 'GET' && method !== 'HEAD' && method !== 'DELETE') return false
  if (STORED_CHAT.test(lowerPath) && !call?.model) return true
  return (
    (call?.api ?? 'other') === 'other' &&
    FREE_READ.test(lowerPath) &&
    !/:\w*(?:predict|content)$/.test(lowerPath)
  )
}

function describe(method: string, normalizedPath: string): Endpoint {
  const path = barePath(normalizedPath)
  const lowerPath = path.toLowerCase()
  const call = modelCall(path, lowerPath)
  const api =
    call?.api ??
    (ANTHROPIC_PATH.test(lowerPath) ? 'anthropic' : GOOGLE_PATH.test(lowerPath) ? 'gemini' : 'other')
  const kind =
    method === 'POST' && BATCH.test(lowerPath)
      ? 'batch'
      : !AMBIGUOUS.test(normalizedPath) && isFree(method, lowerPath, call)
        ? 'free'
        : 'metered'
  return { api, kind, model: call?.model, hasOutput: kind !== 'free' && (call?.hasOutput ?? true) }
}

/** A gateway sees few distinct paths. The limits keep a client from filling memory with others. */
const MAX_KNOWN_PATHS = 512
const MAX_KNOWN_PATH_LENGTH = 512
const knownPosts = new Map<string, Endpoint>()

/** What a call does, wherever the gateway has mounted its API. Anything unknown is metered. */
export function describeEndpoint(method: string, normalizedPath: string): Endpoint {
  if (method !== 'POST' || normalizedPath.length > MAX_KNOWN_PATH_LENGTH)
    return describe(method, normalizedPath)
  let endpoint = knownPosts.get(normalizedPath)
  if (!endpoint) {
    if (knownPosts.size >= MAX_KNOWN_PATHS) knownPosts.clear()
    endpoint = describe(method, normalizedPath)
    knownPosts.set(normalizedPath, endpoint)
  }
  return endpoint
}
