import { KeyTable } from '../json/key-table.js'
import { LONG_STRING_BYTES } from '../json/syntax.js'
import { PROVIDERS } from './providers/all.js'
import type { Provider } from './providers/provider.js'

/** A place in a response that some provider's path leads to or through. */
export interface Place {
  readonly children: Map<string, Place>
  holds: 'usage' | 'opening usage' | 'finish' | 'type' | undefined
  /** Whether the path goes on through the elements of an array. */
  isArray: boolean
}

/** What a key means wherever it stands. */
export interface Word {
  readonly name: string
  readonly isText: boolean
  /** A stream with text under this key repeats all of it under other keys. */
  readonly isDelta: boolean
  /** Its value names a tool, whose call takes tokens that no text shows. */
  readonly isToolName: boolean
  readonly isArguments: boolean
  readonly isEcho: boolean
}

function listed(list: (provider: Provider) => readonly string[] | undefined): string[] {
  return [...new Set(PROVIDERS.flatMap((provider) => list(provider) ?? []))]
}

const DELTA_KEY = 'delta'
const TOOL_NAME_KEY = 'name'
const usagePaths = listed((provider) => provider.usagePaths)
const openingUsagePaths = listed((provider) => provider.openingUsagePaths)
const finishPaths = listed((provider) => provider.finishPaths)
const textKeys = [DELTA_KEY, TOOL_NAME_KEY, ...listed((provider) => provider.textKeys)]
const argumentKeys = listed((provider) => provider.argumentKeys)
const echoKeys = listed((provider) => provider.echoKeys)
const names = new Set([...textKeys, ...argumentKeys, ...echoKeys])

function emptyPlace(): Place {
  return { children: new Map(), holds: undefined, isArray: false }
}

export const ROOT = emptyPlace()

function addPath(path: string, holds: Place['holds']): void {
  let place = ROOT
  for (const step of path.split('.')) {
    const name = step.replace('[]', '')
    const child = place.children.get(name) ?? emptyPlace()
    child.isArray = name !== step
    place.children.set(name, child)
    names.add(name)
    place = child
  }
  place.holds = holds
}

for (const path of usagePaths) addPath(path, 'usage')
for (const path of openingUsagePaths) addPath(path, 'opening usage')
for (const path of finishPaths) addPath(path, 'finish')
for (const path of ['type', ...listed((provider) => provider.partTypePaths)]) addPath(path, 'type')

export const WORDS = new KeyTable<Word>(
  [...names].map((name) => [
    name,
    {
      name,
      isText: textKeys.includes(name),
      isDelta: name === DELTA_KEY,
      isToolName: name === TOOL_NAME_KEY,
      isArguments: argumentKeys.includes(name),
      isEcho: echoKeys.includes(name)
    }
  ])
)

const types = [
  ...listed((provider) => provider.finishTypes).map((type) => [type, 'hasFinished'] as const),
  ...listed((provider) => provider.hostedToolTypes).map((type) => [type, 'runsHostedTool'] as const)
]
/** What a type says of its event. */
export const TYPES = new KeyTable(types)

function anyOf(words: string[]): string {
  return `(?:${[...new Set(words)].join('|').replaceAll('.', '\\.')})`
}

const markerKeys = [...usagePaths, ...openingUsagePaths, ...finishPaths].map((path) =>
  path.split('.').at(-1)!
)

/**
 * Finds what matters in a run of events without parsing them. Inside a JSON string every quote is
 * escaped, so model output cannot match. The last character tells the cases apart: a quote opens
 * generated text, a bracket opens arguments or an echo, and a letter ends a marker of usage or a type.
 */
export const LANDMARK = new RegExp(
  `"(?:${anyOf(textKeys)}"\\s*:\\s*"(?!")|${anyOf([...argumentKeys, ...echoKeys])}"\\s*:\\s*[{[]|` +
    `${anyOf([...markerKeys, ...types.map(([type]) => type)])}(?="(?!: ?(?:null|false))))`,
  'g'
)

/** How much of a string's start is enough to know a name, or to tell base64 from text. */
export const HEAD_BYTES = 64

/** Whether a delta is a piece of audio, which comes as base64 under the same key as text. */
export function isAudio(key: Word, length: number, bytes: Buffer, start: number): boolean {
  return (
    key.isDelta &&
    length > LONG_STRING_BYTES &&
    /^[A-Za-z\d+/]+$/.test(bytes.toString('latin1', start, start + HEAD_BYTES))
  )
}
