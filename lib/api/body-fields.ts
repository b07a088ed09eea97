import { keysNamed } from '../json/json-bytes.js'
import { MEDIA_PLACES } from './inline-media.js'
import { CAP_FIELDS, GEMINI_CONFIGS } from './output-cap.js'

type Role =
  | 'cap'
  | 'choices'
  | 'model'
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

/** The field that a parser which ignores letter case would take `name` for. */
export function twinOf(parent: Field, name: string): Field | undefined {
  // Through upper case, because such parsers also take the long s for an s.
  return parent.children.get(name.toUpperCase().toLowerCase())
}
