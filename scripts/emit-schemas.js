// Writes the JSON Schemas that editors use to complete and check a gateway file.
import { mkdirSync, writeFileSync } from 'node:fs'
import { documents } from '../dist/schemas/gateway/documents.js'

const folder = new URL('../dist/json-schemas/', import.meta.url)

mkdirSync(folder, { recursive: true })
for (const [name, schema] of Object.entries(documents)) {
  writeFileSync(new URL(name, folder), `${JSON.stringify(schema)}\n`)
}
