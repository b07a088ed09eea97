/** decK's `${{ env "DECK_NAME" }}`, which is replaced in the text before it is read as YAML. */
import type { Environment } from '../../config/env.js'

const COMMENT_OR_TEMPLATE = /^[ \t]*#.*|\$\{\{(.*?)(\}\}|$)/gm
const ENV_CALL = /^env\s+"(\w+)"$/

/** One template and its value: `start` and `end` are in the new text. */
interface Replacement {
  readonly start: number
  readonly end: number
  readonly writtenStart: number
  readonly writtenEnd: number
}

export class TemplatedText {
  readonly text: string
  readonly faults: { readonly offset: number; readonly message: string }[] = []
  private readonly replacements: Replacement[] = []

  constructor(written: string, env: Environment) {
    let growth = 0
    this.text = written.replace(
      COMMENT_OR_TEMPLATE,
      (whole, body: string | undefined, closing: string, offset: number) => {
        if (body === undefined) return whole
        const value = evaluate(closing ? body : '', env, (message) => this.faults.push({ offset, message }))
        const start = offset + growth
        growth += value.length - whole.length
        this.replacements.push({
          start,
          end: start + value.length,
          writtenStart: offset,
          writtenEnd: offset + whole.length
        })
        return value
      }
    )
  }

  writtenOffset(offset: number): number {
    const last = this.lastStartingBefore(offset + 1)
    if (!last) return offset
    return offset < last.end ? last.writtenStart : last.writtenEnd + offset - last.end
  }

  /** Whether any of this range came from the environment. */
  isReplaced(start: number, end: number): boolean {
    return (this.lastStartingBefore(end)?.end ?? 0) > start
  }

  private lastStartingBefore(offset: number): Replacement | undefined {
    let [low, high] = [0, this.replacements.length]
    while (low < high) {
      const middle = (low + high) >> 1
      if (this.replacements[middle]!.start < offset) low = middle + 1
      else high = middle
    }
    return this.replacements[low - 1]
  }
}

function evaluate(body: string, env: Environment, fault: (message: string) => void): string {
  const [call, ...pipes] = body.split('|').map((part) => part.trim())
  const name = ENV_CALL.exec(call!)?.[1]
  let value = name === undefined ? undefined : env[name]
  if (name === undefined) fault('expected a template of the form ${{ env "DECK_NAME" }}')
  else if (!name.startsWith('DECK_'))
    fault(`decK reads only variables that start with DECK_; write \${${name}}`)
  else if (value === undefined) fault(`the environment variable ${name} is not set`)
  else {
    for (const pipe of pipes) {
      value = applyPipe(pipe, value)
      if (value !== undefined) continue
      fault(
        `the value of ${name} cannot go through "${pipe}"; the pipes are toInt, toFloat, toBool and indent N`
      )
      break
    }
  }
  return value ?? ''
}

function applyPipe(pipe: string, value: string): string | undefined {
  const indent = /^indent\s+(\d{1,3})$/.exec(pipe)
  if (indent) return value.replaceAll('\n', `\n${' '.repeat(Number(indent[1]))}`)
  if (pipe === 'toBool')
    return /^(1|t|true)$/i.test(value) ? 'true' : /^(0|f|false)$/i.test(value) ? 'false' : undefined
  const isNumber =
    pipe === 'toInt'
      ? /^[+-]?\d+$/.test(value)
      : pipe === 'toFloat' && Number.isFinite(Number(value.trim() || NaN))
  return isNumber ? String(Number(value)) : undefined
}
