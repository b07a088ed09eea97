// The usage command as built, with the environment's FILTERS in place of a gateway file.
import { readFilter } from '../../dist/lib/config/filter.js'
import { Place } from '../../dist/lib/config/place.js'
import { runUsageCommand } from '../../dist/lib/gateway/usage-command/usage-command.js'

async function loadFilters(file) {
  const place = new Place(file)
  const filters = JSON.parse(process.env.FILTERS).map((block, index) =>
    readFilter(block, place.at(index), { env: process.env, hasHostClient: false })
  )
  place.throwFaults()
  return filters
}

process.exitCode = await runUsageCommand(process.argv.slice(2), loadFilters)
