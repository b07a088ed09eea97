const numbers = (options) => new Intl.NumberFormat('en', options).format
const times = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options }).format

export const whole = numbers({ maximumFractionDigits: 0 })
export const compact = numbers({ notation: 'compact', maximumSignificantDigits: 3 })
export const clockTime = times({ timeStyle: 'medium' })
const dateAndTime = times({ month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' })

const cents = numbers({ style: 'currency', currency: 'USD' })
const fractionsOfCents = numbers({ style: 'currency', currency: 'USD', maximumSignificantDigits: 3 })

export const unitName = (unit) => (unit === 'usd' ? 'dollars' : unit.replace('_', ' '))

export function figure(value, unit) {
  if (unit !== 'usd') return whole(value)
  return Number.isInteger(value * 100) || value >= 1 ? cents(value) : fractionsOfCents(value)
}

export const amount = (value, unit) => figure(value, unit) + (unit === 'usd' ? '' : ` ${unitName(unit)}`)

export function span(ms) {
  const seconds = Math.ceil(ms / 1000)
  if (seconds < 100) return `${seconds} s`
  if (seconds < 100 * 60) return `${Math.round(seconds / 60)} min`
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`
}

/** Such as "in 20 min (03:15:00)". */
export function fromNow(ms) {
  // A slow bucket that is deep in debt can be further off than a date reaches.
  if (ms > 1e12) return 'in over 30 years'
  return `in ${span(ms)} (${(ms < 12 * 3_600_000 ? clockTime : dateAndTime)(Date.now() + ms)})`
}

/** `attributes.team` is "team", and `headers.x-org` is "x-org header". */
export const partLabel = (name) =>
  name === 'ip'
    ? 'IP address'
    : name.replace(
        /^(?:attributes\.(.*)|headers\.(.*))$/s,
        (_, attribute, header) => attribute ?? `${header} header`
      )
