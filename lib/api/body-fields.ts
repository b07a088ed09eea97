import { keysNamed } from '../json/json-bytes.js'
import { MEDIA_PLACES } from './inline-media.js'
import { CAP_FIELDS, GEMINI_CONFIGS } from './output-cap.js'

type Role =
  | 'cap'
  | 'choices'
  | 'model'
  | 'twin'
  | 'stream'
  | 'usage'
  | 'background'
  | 'stored'
  | 'prompts'
  | 'tools'
  | 'thinking'
  | 'input'

/** The fields that matter, as a tree of names. */
export interface Field {
  role: Role | undefined
  /** Its names from the body down, joined by dots. */
  readonly path: string
  readonly parent: Field | undefined
  readonly children: Map<string, Field>
}

export const BODY: Field = { role: undefined, path: '', parent: undefined, children: new Map() }
const names = new Set(Object.keys(MEDIA_PLACES))

function define(role: Role, paths: readonly (readonly string[])[]): void {
  for (const path of paths) {
    let field = BODY
    for (const [depth, name] of path.entries()) {
      const child: Field = field.children.get(name) ?? {
        role: undefined,
        path: path.slice(0, depth + 1).join('.'),
        parent: field,
        children: new Map()
      }
      field.children.set(name, child)
      names.add(name)
      field = child
    }
    field.role = role
  }
}

/** Every spelling of a lower-case name that has a capital in it. */
function otherCases(name: string): string[] {
  return [...name]
    .reduce(
      (starts, letter) => starts.flatMap((start) => [start + letter, start + letter.toUpperCase()]),
      ['']
    )
    .slice(1)
}

define('cap', CAP_FIELDS)
define('choices', [
  ['n'],
  ['best_of'],
  ['num_generations'],
  ...GEMINI_CONFIGS.flatMap((config) => [
    [config, 'candidateCount'],
    [config, 'candidate_count']
  ])
])
define('model', [['model']])
// Go's JSON parser, and so Ollama, takes `MODEL` for `model`; others ignore it.
define(
  'twin',
  otherCases('model').map((name) => [name])
)
define('stream', [['stream']])
define('usage', [['stream_options', 'include_usage']])
define('background', [['background']])
define('stored', [
  ['previous_response_id'],
  ['previous_interaction_id'],
  ['conversation'],
  ['conversation_id'],
  ['prompt', 'id'],
  ['cachedContent'],
  ['cached_content']
])
define('thinking', [
  ['thinking', 'budget_tokens'],
  ['additionalModelRequestFields', 'thinking', 'budget_tokens'],
  ['additionalModelRequestFields', 'reasoning_config', 'budget_tokens'],
  ['reasoning', 'max_tokens']
])
define('input', [['input']])
define('prompts', [['prompt']])
define('tools', [['tools']])

export const KEYS = keysNamed(names)
