/** What can happen to a call. */
import { FIXTURES } from '../support/provider-fixtures.js'

const ALL = Object.keys(FIXTURES)
export const STREAMED = ALL.filter((api) => FIXTURES[api]().streamed)
const WHOLE = ALL.filter((api) => !STREAMED.includes(api))
const USAGE_IN_BODY = WHOLE.filter((api) => api !== 'bedrockInvoke')

/** How many events follow the one that says that the text is over. */
export const CLOSING_EVENTS = {
  openaiChatStream: 2,
  openaiResponsesStream: 1,
  anthropicStream: 2,
  bedrockConverseStream: 1,
  bedrockInvokeStream: 2,
  cohereStream: 1
}

/**
 * `share` is a scene's weight in the mix. `client` and `upstream` name what each side does, and
 * `statuses` what the client may be told.
 */
export const SCENES = Object.fromEntries(
  Object.entries({
    'whole answer': { share: 120, apis: ALL },
    'slow reader': { share: 4, apis: ALL, client: 'readSlowly' },
    'waits for a slot': { share: 3, rule: 'narrow', upstream: 'answerLate', statuses: [200, 429] },
    'over budget': { share: 5, rule: 'spent', statuses: [429] },
    'abort in the upload': { share: 5, client: 'leaveInUpload' },
    'abort at admission': { share: 6, client: 'leaveAtOnce' },
    'abort in the queue': { share: 3, rule: 'narrow', client: 'leaveSoon', upstream: 'answerLate' },
    'abort before the answer': { share: 6, client: 'leaveOnArrival', upstream: 'answerOnceLeft' },
    'abort within the answer': { share: 4, client: 'leaveOnData', upstream: 'pauseInBody' },
    'abort mid-stream': { share: 8, apis: STREAMED, client: 'leaveOnData', upstream: 'stallInText' },
    'abort after the text': {
      share: 4,
      apis: Object.keys(CLOSING_EVENTS),
      client: 'leaveOnData',
      upstream: 'pauseAfterText'
    },
    // A break may overtake the headers.
    'cut stream': { share: 8, apis: STREAMED, upstream: 'cutInText', statuses: [200, 502] },
    'cut answer': { share: 3, apis: USAGE_IN_BODY, upstream: 'cutInBody', statuses: [200, 502] },
    'answer without usage': { share: 3, upstream: 'omitUsage' },
    'error status': { share: 6, apis: ALL, upstream: 'fail', statuses: [400, 429, 500] },
    'error status with usage': { share: 2, upstream: 'failWithUsage', statuses: [500] },
    'upstream reset': { share: 5, apis: ALL, upstream: 'reset', statuses: [502] },
    'upstream timeout': { share: 2, apis: ALL, service: 'impatient', upstream: 'hang', statuses: [504] },
    'upstream down': { share: 3, apis: ALL, service: 'down', statuses: [502] },
    'rush on a budget': {
      share: 0,
      apis: ['openaiChat', 'openaiChatStream'],
      rule: 'scarce',
      upstream: 'answerLate',
      statuses: [200, 429]
    },
    'replica killed': { share: 0, apis: ALL, rule: 'doomed', upstream: 'hang' }
  }).map(([name, scene]) => [
    name,
    {
      name,
      apis: WHOLE,
      rule: 'ample',
      service: 'model',
      client: 'read',
      upstream: 'answer',
      statuses: [200],
      ...scene
    }
  ])
)
