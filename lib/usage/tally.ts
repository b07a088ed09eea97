import type { JsonObject } from '../json/syntax.js'
import { type Report, reportOf } from './normalize.js'
import { sumOf } from './providers/provider.js'
import { BYTES_PER_TOKEN, type Reading } from './usage.js'
import type { Word } from './vocabulary.js'

/** What one body or event says about usage. */
export interface Findings {
  report: Report | undefined
  isOpening: boolean
  /** It has a choice or candidate, so its usage may be a running total. */
  hasChoice: boolean
  hasFinished: boolean
  runsHostedTool: boolean
}

const TOOL_CALL_TOKENS = 10
const MAX_MERGED_FIELDS = 256

function merged(earlier: JsonObject, later: JsonObject): JsonObject {
  const given = Object.entries(later).filter(([, value]) => value !== null)
  const kept = Object.entries(earlier).slice(0, MAX_MERGED_FIELDS)
  return Object.fromEntries([...kept, ...given])
}

/** Adds up what a response has shown, in the order in which it came. */
export class Tally {
  hasHostedTool = false
  #report: Report | undefined
  #isOpening = false
  #mayBeRunning = false
  #hasTextAfterReport = false
  #hasFinished = false
  #hasDeltas = false
  #textBytes = 0
  #textPieces = 0

  /** Counts a piece of generated text. False if it only repeats what was counted. */
  addText(word: Word, bytes: number): boolean {
    if (word.isDelta !== this.#hasDeltas) {
      if (this.#hasDeltas) return false
      this.#hasDeltas = true
      this.#textBytes = this.#textPieces = 0
    }
    this.#textBytes += word.isToolName ? bytes + TOOL_CALL_TOKENS * BYTES_PER_TOKEN : bytes
    this.#textPieces++
    this.#hasTextAfterReport = true
    this.#hasFinished = false
    return true
  }

  add({ report, isOpening, hasChoice, hasFinished, runsHostedTool }: Findings, hasTextAfter: boolean): void {
    this.hasHostedTool ||= runsHostedTool
    if (hasFinished && !hasTextAfter) this.#hasFinished = true
    if (!report) return
    const earlier = this.#report
    this.#report =
      report.hasTotal || earlier?.provider !== report.provider
        ? report
        : (reportOf(merged(earlier.fields, report.fields)) ?? report)
    this.#isOpening = isOpening
    this.#mayBeRunning = report.provider.hasRunningTotals === true && (hasChoice || report.usage.output === 0)
    this.#hasTextAfterReport = hasTextAfter
  }

  /** The stream has sent its closing line. */
  finish(): void {
    this.#hasFinished = true
  }

  hasFinished(): boolean {
    return this.#hasFinished || this.read({ streamed: true }).final
  }

  read({ streamed }: { streamed: boolean }): Reading {
    // Most providers send one token per event, and none sends less.
    const generatedTokens = Math.max(this.#textPieces, Math.ceil(this.#textBytes / BYTES_PER_TOKEN))
    if (!this.#report) return { usage: undefined, final: false, generatedTokens }
    const { usage } = this.#report
    // Some servers fill the field with zeros when they do not count.
    const isPlaceholder = generatedTokens > 0 && sumOf(usage) === 0
    const isCurrent = !this.#isOpening && !isPlaceholder && !(streamed && this.#hasTextAfterReport)
    return {
      usage,
      final: isCurrent && (!streamed || !this.#mayBeRunning || this.#hasFinished),
      generatedTokens: isCurrent && usage.output > 0 ? usage.output + usage.reasoning : generatedTokens
    }
  }
}
