import { unescape } from 'node:querystring'
import type { Api, Endpoint } from './call.js'

const NEEDS_WORK = /[?#%\\]|\/[/.]|^[^/]/
const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/\\]*/i

/** The one spelling of a request's path: no query, escapes, dot segments or doubled slashes. */
export function normalizePath(url: string): string {
  if (url !== '' && !NEEDS_WORK.test(url)) return url
  const end = url.search(/[?#]/)
  const path = end < 0 ? url : url.slice(0, end)
  if (path !== '' && !NEEDS_WORK.test(path)) return path

  // Dot segments go before escapes, as in a URL parser: an encoded slash does not end a segment.
  // So `..` behind an encoded slash stays, and cannot take a part of the path away.
  const segments: string[] = []
  let segment = ''
  for (const raw of path.replace(ORIGIN, '').split(/[/\\]/)) {
    segment = unescape(raw)
    if (segment === '..') segments.pop()
    else if (segment !== '.') segments.push(segment)
  }
  const trailingSlash = segment === '.' || segment === '..' ? '/' : ''
  return `/${segments.join('/')}${trailingSlash}`.replace(/\/{2,}/g, '/')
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
  [/\/threads\/[^/]+\/messages$/, UNKNOWN],
  [/\/messages$/, metered('anthropic')],
  [/\/api\/(?:chat|generate)$/, metered('ollama')],
  [/\/api\/embed(?:dings)?$/, metered('ollama', inputOnly)],
  [/\/(?:embeddings|moderations)$/, metered('other', inputOnly)],
  [/\/v[12]\/(?:chat|generate)$/, metered('cohere')],
  [/\/v[12]\/(?:embed|rerank|classify)$/, metered('cohere', inputOnly)]
]

const BEDROCK =
  /\/model\/(.+)\/(?:(converse(?:-stream)?)|invoke(?:-with-(?:response|bidirectional)-stream)?|(count-tokens))$/i
const GOOGLE = /\/(?:models|tunedModels|endpoints)\/([^/]+):([a-z]+)$/i
const AZURE_DEPLOYMENT = /\/(?:deployments|engines)\/([^/]+)\/(?!.*\/(?:deployments|engines)\/)/i
const ANTHROPIC_PATH = /\/messages\/(?:batches|count_tokens)(?:\/|$)/
const GOOGLE_PATH = /\/v1(?:alpha|beta)\d*\//

const BATCH =
  /\/(?:batches|batch\/jobs|batchpredictionjobs|model-invocation-job|async-invoke|embed-jobs)$|:(?:batchgeneratecontent|asyncbatchembedcontent)$/

const COLLECTIONS =
  'models|tunedmodels|files|batches|batch/jobs|batchpredictionjobs|model-invocation-jobs?|async-invoke|embed-jobs|' +
  'responses|conversations|cachedcontents|operations|foundation-models|inference-profiles|vector_stores|datasets'
const FREE_READ = new RegExp(`/(?:${COLLECTIONS})(?:/|$)|/api/(?:tags|ps|version|delete)$`)
const STORED_CHAT = /\/chat\/completions\/[^/]+(?:\/messages)?$/
const FREE_POST = new RegExp(
  [
    '/messages/count_tokens',
    '/responses/input_tokens',
    ':(?:counttokens|computetokens)',
    '/(?:de)?tokenize',
    '/api/show',
    '/files(?::register)?',
    '/uploads(?:/[^/]+/(?:parts|complete))?',
    '/(?:responses|batches|jobs|embed-jobs|uploads|runs)/[^/]+/cancel',
    '/(?:batches|batchpredictionjobs|operations)/[^/]+:cancel',
    '/model-invocation-job/.+/stop'
  ]
    .map((ending) => `${ending}$`)
    .join('|')
)
/**
 * Characters at which some server would end the path or decode it again, and dot segments that were
 * hidden behind an encoded slash. What follows them says nothing about what the call does.
 */
const AMBIGUOUS = /[^!-~]|[;?#%\\]|\/\.\.?(?:\/|$)/
/** A path that goes on after a generating call, which a server that routes by prefix would still run. */
const PAST_GENERATING = /\/(?:completions|embeddings|converse(?:-stream)?|invoke)\/|:[a-z]*content\//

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
      hasOutput: !/\.[\w-]*(?:embed|rerank)/.test(model)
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
  const path = normalizedPath.replace(/;[^/]*/g, '').replace(/(?<=.)\/$/, '')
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
