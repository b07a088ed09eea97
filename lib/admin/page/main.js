import { ask, token } from './api.js'
import { byId, setText } from './dom.js'
import { clockTime } from './format.js'
import { refreshBudgets, showLookUp } from './look-up.js'
import { sameRule, showRuleCounts, showRules } from './rule-list.js'
import { showTraffic } from './traffic.js'

const POLL_MS = 2000
/** Rules change only on a reload, and a thousand of them are a large answer. */
const RULES_KEPT_MS = 10_000
const MODES = { hard: 'enforced', soft: 'soft quota', shadow: 'shadow' }

let rulesText
let rulesReadAt = -Infinity
let chosen
let updatedAt
let timer
/** Counts refreshes, so that one which a later one has overtaken can stop. */
let turn = 0

function showView(view, status, tone) {
  for (const id of ['sign-in', 'no-rules', 'dashboard']) byId(id).hidden = id !== view
  byId('outage').hidden = true
  byId('sign-out').hidden = !token.get()
  setText(byId('status'), status, `tag ${tone}`)
}

function choose(rule) {
  const isUnchanged = JSON.stringify(rule) === JSON.stringify(chosen)
  chosen = rule
  if (!rule || isUnchanged) return
  setText(byId('rule-name'), rule.rule)
  setText(
    byId('rule-mode'),
    MODES[rule.enforcement],
    `tag ${rule.enforcement === 'hard' ? 'muted' : 'caution'}`
  )
  setText(byId('rule-filter'), `in the filter ${rule.filter}`)
  showLookUp(rule)
}

/** Where the page opens: whoever comes here is looking for denials. */
async function mostTroubled(rules) {
  const { rules: counts } = await ask('activity')
  const [worst] = counts.sort((a, b) => b.denied - a.denied || b.admitted - a.admitted)
  return rules.find(({ rule }) => rule === worst?.rule) ?? rules[0]
}

async function readRules() {
  const { rules } = await ask('rules')
  const fallback = chosen ? rules[0] : await mostTroubled(rules)
  rulesReadAt = performance.now()
  if (JSON.stringify(rules) === rulesText) return
  rulesText = JSON.stringify(rules)
  choose(rules.find((rule) => sameRule(rule, chosen)) ?? fallback)
  showRules(rules, chosen, (rule) => {
    choose(rule)
    refresh()
  })
}

function askForToken({ code, message }) {
  const tokenFault = token.get() ? 'That token was refused.' : ''
  setText(byId('sign-in-error'), code === 'PRAXIS_TOKEN_NEEDED' ? tokenFault : message)
  token.forget()
  rulesReadAt = -Infinity
  byId('change').close()
  showView('sign-in', 'Signed out', 'muted')
  byId('sign-in').elements.token.focus()
}

function showOutage({ message }) {
  const age = updatedAt ? ` The figures below are from ${clockTime(updatedAt)}.` : ''
  setText(byId('outage'), `${message} Trying again.${age}`)
  byId('outage').hidden = false
  byId('sign-out').hidden = !token.get()
  setText(byId('status'), 'Offline', 'tag error')
}

async function refresh() {
  const ownTurn = ++turn
  clearTimeout(timer)
  try {
    if (performance.now() - rulesReadAt > RULES_KEPT_MS) await readRules()
    const activity = await ask(`activity?${new URLSearchParams(chosen && { rule: chosen.rule })}`)
    if (ownTurn !== turn) return
    updatedAt = Date.now()
    showView(chosen ? 'dashboard' : 'no-rules', 'Live', 'success')
    if (chosen) {
      showRuleCounts(activity.rules)
      showTraffic(activity, chosen)
      await refreshBudgets()
    }
  } catch (error) {
    if (ownTurn !== turn) return
    if (error.status === 401) return askForToken(error)
    showOutage(error)
  }
  if (ownTurn === turn) timer = setTimeout(refresh, POLL_MS)
}

/** A fragment never reaches a server. It is taken out of the address, so that it is not passed on. */
function start() {
  const [, given] = /^#token=(.+)/.exec(location.hash) ?? []
  if (given) {
    // Not URLSearchParams alone, which would read the plus signs of base64 as spaces.
    token.set(new URLSearchParams(`token=${given.replaceAll('+', '%2B')}`).get('token'))
    history.replaceState(null, '', location.pathname)
  }
  refresh()
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault()
  token.set(event.target.elements.token.value.trim())
  event.target.reset()
  refresh()
})
byId('sign-out').addEventListener('click', () => {
  token.forget()
  location.reload()
})
addEventListener('hashchange', start)
start()
