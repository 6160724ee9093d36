/** The system's Chromium, and pages that note whatever a dashboard must never do. */
import { execSync } from 'node:child_process'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { chromium } from 'playwright-core'

const FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync'
]

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execSync('command -v chromium', { encoding: 'utf8' }).trim()
  return chromium.launch({ executablePath, args: FLAGS })
}

/** `faults` gets each uncaught error, breach of the content policy, and request to another origin. */
export async function openPage(browser, url, faults, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options })
  const page = await context.newPage()
  page.setDefaultTimeout(45_000)
  page.on('pageerror', (error) => faults.push(error.stack))
  page.on('console', (message) => /Content.Security|Trusted/i.test(message.text()) && faults.push(message.text()))
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`It asked for ${request.url()}`)
  })
  await page.goto(url)
  return page
}

export async function photograph(page, name) {
  const folder = process.env.SCREENSHOTS
  if (!folder) return
  mkdirSync(folder, { recursive: true })
  await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true })
}
