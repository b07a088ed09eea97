// Compiles the TypeScript, then copies the files that it loads at run time.
import { execFileSync } from 'node:child_process'
import { cpSync } from 'node:fs'
import { createRequire } from 'node:module'

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc')

execFileSync(process.execPath, [tsc], { stdio: 'inherit' })
cpSync('lib', 'dist/lib', { recursive: true, filter: (path) => !path.endsWith('.ts') })
