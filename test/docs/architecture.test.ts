import { readdirSync, readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import t from 'tap'
import { ROOT, shell } from '../support/programs.js'

const page = readFileSync(join(ROOT, 'docs/architecture.md'), 'utf8')
const folders = page.match(/^\| `(?:lib|schemas)\/[^|]*/gm).flatMap((cell) => cell.match(/[\w/-]+\//g))
const layerOf = (file) => folders.findIndex((folder) => file.startsWith(folder))

t.test('every folder is in the table, and imports only from those above it', async (t) => {
  const sources = readdirSync(join(ROOT, 'lib'), { recursive: true }).filter((file) => /\/.*\.ts$/.test(file))
  t.ok(sources.length > 0)
  const faults = sources.flatMap((source) => {
    const file = `lib/${source}`
    const imported = readFileSync(join(ROOT, file), 'utf8').match(/(?<=(?:from |import\()')\.[^']+/g) ?? []
    const upward = imported.filter(
      (path) => layerOf(relative(ROOT, join(ROOT, file, '..', path))) > layerOf(file)
    )
    return layerOf(file) < 0
      ? [`${file} is in no listed folder`]
      : upward.map((path) => `${file} imports ${path}`)
  })
  t.same(faults, [])
})

t.test('a memory-only plugin loads no Redis client, CEL, prices or YAML', async (t) => {
  const script = `
    import Fastify from 'fastify'
    import { createRequire } from 'node:module'
    import plugin from 'fastify-praxis-rate-limit'
    const rules = [{ name: 'all', algorithm: 'calendar', period: 'hour', capacity: 100 }]
    await Fastify().register(plugin, { filters: [{ filter: 'token_rate_limit', rules }] }).ready()
    console.log(Object.keys(createRequire(process.cwd() + '/').cache).join())`
  const loaded = await shell(`"${process.execPath}" --input-type=module -e "$SCRIPT"`, {
    env: { SCRIPT: script }
  })
  t.match(loaded, 'node_modules/prom-client/')
  t.notMatch(loaded, /node_modules\/(ioredis|@marcbachmann|@pydantic|yaml)\//)
})
