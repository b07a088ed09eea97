// Compiles the TypeScript, copies the files that it loads at run time, and emits the JSON Schemas.
import { execSync } from 'node:child_process'
import { chmodSync, cpSync } from 'node:fs'

execSync('tsc', { stdio: 'inherit' })
cpSync('lib', 'dist/lib', { recursive: true, filter: (path) => !path.endsWith('.ts') })
chmodSync('dist/lib/gateway/bin.js', 0o755)
await import('./emit-schemas.js')
