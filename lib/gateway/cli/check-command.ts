import { loadAndWarn, readArguments, type Command } from './command.js'

export const checkCommand: Command = {
  help: `Usage: praxis-gateway check FILE

Lists every fault in a Kong or Praxis file, with its line and column. It connects to nothing.`,

  async run(args) {
    const { file } = readArguments(args, {})
    const { format, listeners, consumers } = (await loadAndWarn(file)).description
    const routes = new Set(
      listeners.flatMap(({ matchers }) => matchers.map(({ route }) => route).filter(({ service }) => service))
    )
    const counts = [
      count(routes.size, 'route'),
      format === 'Kong' ? count(consumers.length, 'consumer') : count(listeners.length, 'listener')
    ]
    console.log(`Valid ${format} file: ${counts.join(', ')}.`)
    return 0
  }
}

function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`
}
