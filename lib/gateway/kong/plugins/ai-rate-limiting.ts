import { aiRateLimiting } from '../../../../schemas/gateway/kong-plugins.js'
import { readFilter } from '../../../config/filter.js'
import { Place } from '../../../config/place.js'
import type { TokenLimitConfig } from '../../../config/token-limit.js'
import { andThen } from '../../../core/answer.js'
import { LONGEST_RETRY_SECONDS, STORE_FAILURE, type Call, type Presenter } from '../../../core/call.js'
import type { Answer, Standing } from '../../../ledger/ledger.js'
import type { TokenLimit } from '../../../token-limit/token-limit.js'
import { isFree } from '../../../token-limit/unmetered.js'
import type { BuildContext, Step } from '../../description.js'
import type { Exchange } from '../../serve/exchange.js'
import { explainTokens } from '../../serve/filter-steps.js'
import { readAllowances, type AiConfig, type Allowance } from './ai-allowances.js'
import { redisBackend, type BackendBlock } from './counting.js'
import { plugin, type PluginSite } from './plugin.js'

const UNITS = {
  total_tokens: 'tokens',
  prompt_tokens: 'input_tokens',
  completion_tokens: 'output_tokens'
} as const
const PERIODS: Readonly<Record<number, string>> = { 1: 'second', 60: 'minute', 3600: 'hour', 86400: 'day' }

/** The attribute that carries an allowance's counter to its filter. */
const COUNTER = 'counter'

export const readAiRateLimiting = plugin(aiRateLimiting, (config, site) => {
  // While Redis is down Kong counts locally, so each shared filter has one in memory behind it.
  const backends =
    config.strategy === 'redis' ? [redisBackend(config.redis ?? {}, false, site), undefined] : [undefined]
  const allowances = readAllowances(config, site).map((allowance) => {
    const budgets = budgetsOf(allowance, config, site)
    return { allowance, configs: backends.flatMap((backend) => toFilter(allowance, budgets, backend) ?? []) }
  })
  const scope = config.namespace === undefined ? site.scope : `namespace:${config.namespace}`

  async function buildStep(
    allowance: Allowance,
    configs: TokenLimitConfig[],
    { filters, shared }: BuildContext
  ): Promise<Step> {
    const id = `ai-rate-limiting-advanced@${scope}#${allowance.rule}/${allowance.identity}`
    const settings = JSON.stringify([
      allowance.limits,
      allowance.isFixed,
      { ...config, llm_providers: 0, policies: 0 }
    ])
    const first = await shared(id, async () => {
      const built: TokenLimit[] = []
      for (const [index, filter] of configs.entries()) {
        const declaration = {
          config: { ...filter, name: index === 0 ? id : `${id}/local` },
          scope,
          place: allowance.place
        }
        built.push(
          (await filters.add({ ...declaration, presenter: presenter(allowance, config) })) as TokenLimit
        )
      }
      return { settings, built }
    })
    if (first.settings !== settings) {
      allowance.place.fault(
        'would share counters with other limits; give each plugin its own "namespace", or each policy an "id"'
      )
    }
    return allowanceStep(allowance, first.built[0]!, first.built[1])
  }

  return {
    async build(context) {
      const steps: Step[] = []
      for (const { allowance, configs } of allowances)
        steps.push(await buildStep(allowance, configs, context))
      const readsModel = allowances.some(({ allowance }) => allowance.readsModel)
      return readsModel ? [readModel(allowances[0]!.configs[0]!), ...steps] : steps
    }
  }
})

function windowName(seconds: number): string {
  return PERIODS[seconds] ?? String(seconds)
}

function budgetsOf({ limits, isFixed, place }: Allowance, config: AiConfig, { file }: PluginSite): object[] {
  return limits.map(
    ({ limit, window_size: seconds, tokens_count_strategy: strategy = config.tokens_count_strategy }) => {
      const period = isFixed ? PERIODS[seconds] : undefined
      if (isFixed && !period)
        file.warn(
          place,
          `only a second, minute, hour or day can be fixed, so the window of ${seconds} s slides`
        )
      return {
        name: `${windowName(seconds)}-${strategy}`,
        unit: UNITS[strategy],
        capacity: limit,
        ...(period
          ? { algorithm: 'calendar', period }
          : { algorithm: 'sliding_window', window: `${seconds}s` })
      }
    }
  )
}

function toFilter(
  { rule, place }: Allowance,
  budgets: object[],
  backend: BackendBlock | undefined
): TokenLimitConfig | undefined {
  const block = {
    filter: 'token_rate_limit',
    key: { attribute: COUNTER },
    rules: [{ name: rule, budgets }],
    backend
  }
  // The block is ours, so its paths would mean nothing to the file's writer.
  const blockPlace = new Place(place.origin)
  const config = readFilter(block, blockPlace, { env: undefined, hasHostClient: false })
  for (const { message } of blockPlace.faults) place.fault(message)
  return config as TokenLimitConfig | undefined
}

function readModel({ bodyLimits }: TokenLimitConfig): Step {
  return {
    admit(exchange) {
      if (isFree(exchange)) return undefined
      return andThen(exchange.readBody(bodyLimits), () => {
        if (!exchange.hidesModel) return undefined
        // Otherwise a broken body would be a way past a model's limit.
        return exchange.body?.refusal ?? exchange.refusal(400, 'The body is not a valid JSON object')
      })
    }
  }
}

function allowanceStep({ keyOf }: Allowance, filter: TokenLimit, standby: TokenLimit | undefined): Step {
  /** The counter may be an address, so no later filter or usage record of theirs gets it. */
  function withCounter<T>(exchange: Exchange, otherwise: T, work: () => Answer<T>): Answer<T> {
    const counter = keyOf(exchange)
    if (counter === undefined) return otherwise
    return andThen(exchange.identify(), () => {
      const { identity } = exchange
      exchange.identity = { subject: identity.subject, attributes: { [COUNTER]: counter } }
      return andThen(work(), (result) => {
        exchange.identity = identity
        return result
      })
    })
  }

  return {
    admit: (exchange) =>
      withCounter(exchange, undefined, () =>
        andThen(filter.admit(exchange), (rejection) =>
          standby && rejection === STORE_FAILURE ? standby.admit(exchange) : rejection
        )
      ),
    explain: (exchange) =>
      withCounter<string[]>(exchange, [], async () =>
        // A counter by header would show that header's value.
        (await explainTokens(filter, exchange)).map((line) => line.replace(/; key: .*/s, ''))
      )
  }
}

function presenter({ label, limits }: Allowance, config: AiConfig): Presenter {
  const suffixes = limits.map(({ window_size: seconds }) => `${windowName(seconds)}-${label.toLowerCase()}`)
  const message = config.error_message + (config.error_hide_providers ? '' : label)

  function report(call: Call, standings: readonly Standing[]): void {
    if (config.hide_client_headers) return
    standings.forEach(({ capacity, remaining }, index) => {
      const suffix = suffixes[index]!
      call.report(`ai-${suffix}`, remaining, {
        [`x-ai-ratelimit-limit-${suffix}`]: String(capacity),
        [`x-ai-ratelimit-remaining-${suffix}`]: String(Math.max(0, remaining))
      })
    })
  }

  return {
    allow: (call, _holds, { standings }) => report(call, standings),
    reject(call, _holds, { standings, refusal: { holdIndex, waitMs, onlyHolds } }) {
      report(call, standings)
      const neverFits = waitMs === Infinity
      const resetSeconds = Math.max(1, Math.ceil(standings[holdIndex]!.resetMs / 1000))
      const waitSeconds = neverFits ? resetSeconds : onlyHolds ? 1 : Math.max(1, Math.ceil(waitMs / 1000))
      const retrySeconds = waitSeconds + Math.round(Math.random() * config.retry_after_jitter_max)
      const text = neverFits
        ? `${message} (this request's prompt and output cap are above the whole limit)`
        : message
      const rejection = {
        status: config.error_code,
        message: text,
        body: JSON.stringify({ message: text }),
        isFinal: neverFits || retrySeconds > LONGEST_RETRY_SECONDS
      }
      if (config.hide_client_headers) return rejection
      const headers: Record<string, string> = {}
      for (const ending of ['', `-${suffixes[holdIndex]}`]) {
        headers[`x-ai-ratelimit-retry-after${ending}`] = String(retrySeconds)
        headers[`x-ai-ratelimit-reset${ending}`] = String(resetSeconds)
      }
      return { ...rejection, headers, retryAfterSeconds: retrySeconds }
    },
    storeFailure: () => STORE_FAILURE
  }
}
