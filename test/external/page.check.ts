import t from 'tap'
import { tokenFilter } from '../support/proxy.js'
import { eventually } from '../support/valkey.js'
import { openPage, startBrowser } from '../support/browser.js'
import { each, HOURLY, perSubject, startAdmin, TOKEN } from '../admin/support.js'

const browser = await startBrowser(t)
const open = (t, { url }, options) => openPage(t, browser, `${url}/admin#token=${TOKEN}`, options)

/** Waits for the text, and counts as an assertion. */
const shows = (t, scope, text) =>
  t.resolves(scope.getByText(text).filter({ visible: true }).first().waitFor(), `shows ${text}`)

async function tabTo(page, locator) {
  await locator.waitFor()
  for (let presses = 0; presses < 30; presses++) {
    if (await locator.evaluate((node) => node.matches(':focus'))) return
    await page.keyboard.press('Tab')
  }
  throw new Error(`The Tab key never reached ${locator}`)
}

await t.test(
  'by keyboard alone: traffic appears, a key is looked up, and a denied caller is let in',
  async (t) => {
    const gateway = await startAdmin(t, perSubject({ ...HOURLY, capacity: 100 }))
    const { page, requested, faults } = await open(t, gateway)
    const { keyboard } = page
    await shows(t, page, 'No request has reached this rule lately.')
    await shows(t, page, /This replica only \(.+:\d+\)/)
    t.equal(page.url(), `${gateway.url}/admin/`, 'the token has left the address')

    const status = () => gateway.status({ user: 'ada' })
    t.same([await status(), await status(), await status()], [200, 200, 429])
    await shows(t, page, '2 admitted, 1 denied')
    const legend = async (title) =>
      (await page.locator('figure', { hasText: title }).locator('dl').innerText()).replace(/\s+/g, ' ')
    t.equal(await legend('Tokens by type'), 'Input 20 Cached 0 Cache write 0 Output 40 Reasoning 0')
    t.equal(await legend('Estimate against actual'), 'Charged 60 Estimated 100')
    const chart = page.getByRole('img', { name: 'Admitted and denied' })
    await tabTo(page, chart)
    await keyboard.press('ArrowLeft')
    await shows(t, page, /^2 s to \d/)

    await tabTo(page, page.getByLabel('subject'))
    await keyboard.type('ada\n')
    await shows(t, page, '60 used, 0 held, of 100')
    t.equal(await page.getByRole('meter').getAttribute('aria-valuenow'), '60')

    await tabTo(page, page.getByRole('button', { name: 'Override default', exact: true }))
    await keyboard.press('Enter')
    await shows(t, page, 'Every call with subject "ada" is affected, in the rule "all".')
    await keyboard.type('500\n')
    await shows(t, page, '440 tokens left')
    t.equal(await status(), 200)

    for (const [name, result] of [
      ['Remove override', '90 used, 0 held, of 100'],
      ['Reset', '0 used, 0 held, of 100']
    ]) {
      await tabTo(page, page.getByRole('button', { name: `${name} default` }))
      await keyboard.press('Enter')
      await tabTo(page, page.getByRole('dialog').getByRole('button', { name }))
      await keyboard.press('Enter')
      await shows(t, page, new RegExp(`^${result}`))
    }
    t.same(faults, [])
    t.same(
      requested.filter((url) => !url.startsWith(`${gateway.url}/admin`) || /ada\b/.test(url)),
      [],
      'no outside request, and no key in an address'
    )
  }
)

await t.test('it opens on the rule with the most denials, and the arrow keys choose another', async (t) => {
  const rule = (name) => ({
    name,
    match: { attributes: { plan: name } },
    ...HOURLY,
    capacity: 50,
    reserved_tokens: 50
  })
  const gateway = await startAdmin(t, { filter: 'token_rate_limit', rules: [rule('quiet'), rule('busy')] })
  t.same([await gateway.status({ plan: 'busy' }), await gateway.status({ plan: 'busy' })], [200, 429])
  await eventually(async () => (await gateway.api('activity')).json().rules[0]?.denied)
  const { page } = await open(t, gateway)
  await shows(t, page, '30 used, 0 held, of 50')
  await tabTo(page, page.getByRole('radio', { name: 'busy' }))
  await page.keyboard.press('ArrowUp')
  await shows(t, page, /^0 used, 0 held, of 50/)
  await shows(t, page, 'No request has reached this rule lately.')
})

await t.test('names that hold HTML stay text, on a narrow screen in the dark', async (t) => {
  const html = (name) => `<img src=x onerror="alert('${name}')">`
  const budgets = [{ name: html('budget'), ...HOURLY, capacity: 100, key: { attribute: html('part') } }]
  const rules = [{ name: html('rule'), budgets }]
  const gateway = await startAdmin(t, { filter: 'token_rate_limit', name: html('filter'), rules })
  const { page, faults } = await open(t, gateway, {
    colorScheme: 'dark',
    viewport: { width: 360, height: 700 }
  })
  await page.getByLabel(html('part')).fill(html('value'))
  await page.keyboard.press('Enter')
  await page.getByRole('button', { name: 'Reset' }).click()
  for (const name of ['rule', 'filter', 'budget', 'part', 'value']) await shows(t, page, html(name))
  t.equal(await page.locator('img[src=x]').count(), 0)
  t.equal(await page.evaluate('document.documentElement.scrollWidth'), 360)
  t.equal(await page.evaluate('getComputedStyle(document.body).backgroundColor'), 'rgb(16, 19, 25)')
  t.same(faults, [])
})

await t.test('a change goes to the key that is shown, and says when that is shared', async (t) => {
  const budgets = [
    { name: 'team', ...HOURLY, capacity: 900, key: { attribute: 'team', missing: 'fallback' } }
  ]
  const gateway = await startAdmin(t, perSubject({}, { budgets }))
  for (const who of [{ user: 'ada' }, { user: 'grace', team: 'search' }]) await gateway.call(who)
  const { page } = await open(t, gateway)
  await shows(t, page, 'Fill in team to see this budget.')
  await page.getByLabel('Calls without team').check()
  await page.getByRole('button', { name: 'Look up' }).click()
  await page.getByLabel('Calls without team').uncheck()
  await page.getByRole('textbox', { name: 'team' }).fill('search')
  await page.getByRole('button', { name: 'Reset team' }).click()
  await shows(t, page, 'Every call with no team is affected, in all rules.')
  await page.getByRole('dialog').getByRole('button', { name: 'Reset' }).click()
  await shows(t, page, 'Usage reset for team.')
  const used = async (team) =>
    each(await gateway.praxis.read({ rule: 'all', key: { attributes: { team } } }), 'used').team
  t.same([await used(null), await used('search')], [0, 30])
})

await t.test('it asks for the token, says what is wrong, and recovers from an outage', async (t) => {
  const gateway = await startAdmin(t, tokenFilter({}, { key: 'ip' }))
  const { page } = await openPage(t, browser, `${gateway.url}/admin/`)
  const signIn = async (token) => {
    await page.getByLabel('Admin token').fill(token)
    await page.keyboard.press('Enter')
  }
  await signIn('guess')
  await shows(t, page, 'That token was refused.')
  await signIn(TOKEN)
  await page.getByLabel('IP address').fill('nowhere')
  await page.keyboard.press('Enter')
  await shows(t, page, 'expected an IP address')

  await page.context().setOffline(true)
  await shows(t, page, /The gateway does not answer\. Trying again\. The figures below are from \d/)
  await page.context().setOffline(false)
  await eventually(async () => (await page.locator('#status').innerText()) === 'Live')
  await page.getByRole('button', { name: 'Forget token' }).click()
  await shows(t, page, 'Signed out')
})

await t.test('with a hook, a session cookie is enough; with no rules, the page says so', async (t) => {
  const admin = { authenticate: ({ headers }) => headers.cookie === 'session=ok' }
  const gateway = await startAdmin(t, [], { admin })
  const { page } = await openPage(t, browser, `${gateway.url}/admin/`)
  await shows(t, page, 'hook did not return true')
  await page.context().addCookies([{ name: 'session', value: 'ok', url: gateway.url }])
  await page.reload()
  await shows(t, page, 'No token rules')
})
