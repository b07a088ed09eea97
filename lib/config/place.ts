export type Path = readonly (string | number)[]

export interface Fault {
  /** The plugin options, a route or a file. */
  readonly origin: string
  readonly path: Path
  readonly message: string
}

export function formatPath(path: Path): string {
  return path
    .map((step, index) => {
      if (typeof step === 'string' && /^[\w-]+$/.test(step)) return index === 0 ? step : `.${step}`
      return `[${JSON.stringify(step)}]`
    })
    .join('')
}

/** Thrown at start-up, with every fault that was found. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError'
  readonly code = 'PRAXIS_INVALID_CONFIG'

  constructor(readonly faults: readonly Fault[]) {
    const lines = faults.map(({ origin, path, message }) =>
      ['  - ' + origin, formatPath(path), message].filter(Boolean).join(': ')
    )
    super(`Invalid rate limit configuration:\n${lines.join('\n')}`)
  }
}

/** A position in a configuration, which collects the faults found there and below. */
export class Place {
  constructor(
    readonly origin: string,
    readonly faults: Fault[] = [],
    readonly path: Path = []
  ) {}

  at(...steps: Path): Place {
    return new Place(this.origin, this.faults, [...this.path, ...steps])
  }

  fault(message: string): void {
    this.faults.push({ origin: this.origin, path: this.path, message })
  }

  /** Whether nothing here or below has a fault so far, so that its shape can be trusted. */
  get isSound(): boolean {
    return !this.faults.some((fault) => this.contains(fault))
  }

  /** Whether this value has a fault of its own, as opposed to one in a field or item. */
  get hasOwnFault(): boolean {
    return this.faults.some((fault) => fault.path.length === this.path.length && this.contains(fault))
  }

  throwFaults(): void {
    if (this.faults.length > 0) throw new ConfigError(this.faults)
  }

  /** Faults each of `fields` that is set. */
  refuse<T extends object>(value: T, fields: readonly (keyof T & string)[], reason: string): void {
    for (const field of fields) if (value[field] !== undefined) this.at(field).fault(reason)
  }

  /** Faults the second and later uses of a name in the list at this place. */
  refuseRepeats(names: readonly (string | undefined)[], field: string): void {
    const seen = new Set<string>()
    names.forEach((name, index) => {
      if (name === undefined) return
      if (seen.has(name))
        this.at(index, field).fault(`${JSON.stringify(name)} is used twice; each must differ`)
      seen.add(name)
    })
  }

  private contains(fault: Fault): boolean {
    return fault.origin === this.origin && this.path.every((step, index) => fault.path[index] === step)
  }
}
