import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable', 'chrome.exe']
const USUAL_PLACES = [
  '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome',
  chromium.executablePath()
]

function findChromium() {
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => NAMES.map((name) => join(folder, name)))
  const { CHROMIUM_PATH } = process.env
  return (CHROMIUM_PATH ? [CHROMIUM_PATH] : [...onPath, ...USUAL_PLACES]).find((path) => existsSync(path))
}

/** A headless Chromium that ends with the test. Without one, the test file fails. */
export async function startBrowser(t) {
  const executablePath = findChromium()
  if (!executablePath) {
    console.error(
      'No Chromium found: install it (apt-get install chromium), or set CHROMIUM_PATH to the program.'
    )
    process.exit(1)
  }
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
  t.teardown(() => browser.close())
  return browser
}

/** Opens a tab, and keeps the addresses that it asks for and the faults of its scripts. */
export async function openPage(t, browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options })
  t.teardown(() => context.close())
  const page = await context.newPage()
  const [requested, faults] = [[], []]
  page.on('request', (request) => requested.push(request.url()))
  page.on('pageerror', (error) => faults.push(error.message))
  page.on(
    'console',
    (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text())
  )
  await page.goto(url)
  return { page, requested, faults }
}
