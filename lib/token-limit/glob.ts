export type TextTest = (text: string) => boolean

/** `*` stands for any text. Unlike a regular expression, this cannot be made to backtrack. */
export function compileGlob(glob: string): TextTest {
  const [first = '', ...middle] = glob.split('*')
  const last = middle.pop()
  if (last === undefined) return (text) => text === glob
  return (text) => {
    if (!text.startsWith(first)) return false
    let position = first.length
    for (const piece of middle) {
      const found = text.indexOf(piece, position)
      if (found < 0) return false
      position = found + piece.length
    }
    return text.length - last.length >= position && text.endsWith(last)
  }
}

export function compileGlobs(globs: readonly string[]): TextTest {
  const tests = globs.map(compileGlob)
  return (text) => tests.some((test) => test(text))
}
