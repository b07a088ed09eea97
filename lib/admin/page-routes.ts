import { readdir, readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { basename, extname, join } from 'node:path'
import type { FastifyInstance } from 'fastify'

const PAGE_FOLDER = join(import.meta.dirname, 'page')
const CHART_FILES = ['uplot/dist/uPlot.esm.js', 'uplot/dist/uPlot.min.css']

const CONTENT_TYPES: Readonly<Record<string, string>> = {
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml'
}

/** Serves the page's files to anyone: they hold no data, and a browser cannot send a token for them. */
export async function addPage(app: FastifyInstance): Promise<void> {
  const options = { config: { praxis: false }, schema: { hide: true } as object } as const
  const require = createRequire(import.meta.url)
  const ownFiles = (await readdir(PAGE_FOLDER)).map((name) => join(PAGE_FOLDER, name))

  for (const file of [...ownFiles, ...CHART_FILES.map((name) => require.resolve(name))]) {
    const type = CONTENT_TYPES[extname(file)]
    if (!type) continue
    const content = await readFile(file)
    app.get(`/assets/${basename(file)}`, options, (_request, reply) => reply.type(type).send(content))
  }

  const page = await readFile(join(PAGE_FOLDER, 'index.html'))
  app.get('/', options, (request, reply) => {
    // The page's links are relative, so that it works behind a proxy that rewrites paths.
    const lastSegment = request.url.split('?')[0]!.split('/').at(-1)
    return lastSegment
      ? reply.redirect(`./${lastSegment}/`)
      : reply.type('text/html; charset=utf-8').send(page)
  })
}
