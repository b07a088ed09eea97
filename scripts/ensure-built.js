// Lets `npm start`, `npm test` and `npm run bench` be the first command in a fresh clone.
import { execSync } from 'node:child_process'
import { existsSync } from 'node:fs'

// `npm ci` builds too, through the `prepare` script.
execSync(existsSync('node_modules/typescript') ? 'npm run --silent build' : 'npm ci --include=dev', {
  stdio: 'inherit'
})
