// The page in Chromium, against real nodes. With SCREENSHOTS set to a folder, it leaves pictures there.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { createSimulation, createTestNetwork } from 'agent-reach/testing'
import { Sandbox } from '../cli/sandbox.js'
import { launch, openPage, photograph } from './browser.js'
import { addOperator, serve } from './served.js'

const EVIL = '<img src=x onerror="document.title=1"><script>alert(1)</script>\u202e'
const EVIL_SHOWN = EVIL.replace('\u202e', '\\u202e')

/** Runs `step` again and again, until the function that it returns is called. */
function repeat(step, everyMs) {
  let isOn = true
  const done = (async () => {
    for (let turn = 0; isOn; await sleep(everyMs)) await step(turn++)
  })()
  return () => ((isOn = false), done)
}

describe('the dashboard in a browser', function () {
  this.timeout(150_000)
  const faults = []
  let browser, page
  const go = (place) => page.evaluate((hash) => (document.location.hash = hash), `#/${place}`)
  const shows = (text) => page.getByText(text).first().waitFor()
  const press = (name, scope = page) => scope.getByRole('button', { name, exact: true }).click()
  const row = (text) => page.getByRole('row').filter({ hasText: text })

  before(async () => (browser = await launch()))
  after(() => browser?.close())
  afterEach(async function () {
    if (this.currentTest.state === 'failed') await photograph(page, `failed-${this.currentTest.title.slice(0, 16)}`)
    assert.deepEqual(faults.splice(0), [])
  })

  describe('of a small team', () => {
    let net, served, operator, shop, ledger, billing, stopTraffic
    let isPrinterJammed = true

    before(async () => {
      net = await createTestNetwork({ record: { calls: false } })
      operator = await addOperator(net)
      served = await serve(operator.node)
    })
    after(async () => {
      await stopTraffic?.()
      await page?.context().close()
      await served.close()
      await net.close()
    })

    it('asks for the token, and refuses a wrong one', async () => {
      page = await openPage(browser, served.url, faults)
      await page.getByLabel('Token').fill('not-the-right-token')
      await page.keyboard.press('Enter')
      await shows('does not accept that token')
      await photograph(page, 'sign-in')
      await page.getByLabel('Token').fill(` ${served.token} `)
      await page.keyboard.press('Enter')
      await shows('Live')
      await press('Sign out')
      await page.reload()
      await page.getByLabel('Token').waitFor()
      await page.context().close()
    })

    it('signs in once by a link, and puts no secret in an address', async () => {
      const link = served.dashboard.newLink()
      page = await openPage(browser, link, faults)
      page.on('dialog', (dialog) => dialog.accept())
      page.on('request', (request) => request.url().includes(served.token) && faults.push('The token is in a URL'))
      await shows('Live')
      assert.equal(page.url(), `${served.url}/`)
      const second = await openPage(browser, link, faults)
      await second.getByText('This one is spent').waitFor()
      await second.context().close()
    })

    it('says in each view that there is nothing yet', async () => {
      await shows(/No agent of the team .* is running/)
      await photograph(page, 'empty')
      const views = ['No agent is running', 'Nothing is on offer', 'No unfinished', 'Nothing waits', 'No traces']
      for (const [at, text] of views.entries()) {
        await page.keyboard.press(String(at + 2))
        await shows(text)
      }
    })

    it('maps the agents and their traffic, and plots it', async () => {
      const input = { type: 'object', properties: { id: { type: 'integer', minimum: 7 } }, required: ['id'] }
      ledger = await net.add('ledger', (node) => {
        node.provide('ledger.lookup', { description: 'Finds an entry' }, (id) => ({ id, cents: 2n ** 70n + 1n }))
        node.provide('refund', { description: 'Pays money back', approval: true }, () => 'paid')
        node.provide('print', () => (isPrinterJammed ? Promise.reject(new Error(`Jammed ${EVIL}`)) : 'printed'))
        node.provide('wait', (_input, { signal }) => node.sleep(600_000, signal))
      })
      const verify = (node) =>
        node.provide('invoice.verify', { description: 'Checks an invoice', input }, ({ id }, ctx) =>
          ctx.call('ledger.lookup', id)
        )
      billing = [
        await net.add('billing-a', { agent: 'billing' }, verify),
        await net.add('billing-b', { agent: 'billing' }, verify)
      ]
      shop = await net.add('shop')
      await net.converged()
      stopTraffic = repeat(
        (id) => void shop.call('invoice.verify', { id: id + 7 }, { timeoutMs: 2000 }).catch(() => {}),
        100
      )

      await go('')
      await page.getByRole('link', { name: 'billing: 2 instances, up' }).waitFor()
      await page.locator('.edge.flowing').nth(1).waitFor()
      await page.getByRole('region', { name: 'Success' }).getByText('100%').waitFor()
      assert.match(await page.getByRole('region', { name: 'Calls' }).innerText(), /[1-9][\d.]*\/s/)
      assert.match(await page.getByRole('region', { name: 'Latency' }).innerText(), /ms p50/)
      assert.equal(await page.locator('.banner').count(), 0)
    })

    it('follows the system between light and dark, until the button is pressed', async () => {
      const paints = (colour) =>
        page.waitForFunction((wanted) => getComputedStyle(document.body).backgroundColor === wanted, colour)
      await page.emulateMedia({ colorScheme: 'dark' })
      await paints('rgb(14, 17, 23)')
      await photograph(page, 'dark')
      await press('Switch between light and dark')
      await page.reload()
      await paints('rgb(244, 245, 247)')
      await page.emulateMedia({ colorScheme: 'light' })
    })

    it('drains, resumes and weighs an instance, by keyboard alone', async () => {
      const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent)
      const tabTo = async (name) => {
        for (let presses = 0; !(await focused()).startsWith(name); presses++) {
          assert.ok(presses < 30, `Tab never came to ${name}`)
          await page.keyboard.press('Tab')
        }
      }
      await page.locator('.vertex').first().waitFor()
      await tabTo('billing: ')
      await page.keyboard.press('ArrowRight')
      assert.match(await focused(), /^ledger: /)
      await page.keyboard.press('ArrowUp')
      await page.keyboard.press('Enter')
      await page.getByRole('heading', { name: 'billing' }).waitFor()
      const providers = async () => (await shop.find()).find(({ name }) => name === 'invoice.verify').providers

      await tabTo('Drain')
      await page.keyboard.press('Enter')
      await page.getByRole('button', { name: 'Resume' }).waitFor()
      await net.until(async () => (await providers()).some(({ unavailable }) => unavailable?.state === 'draining'))
      await photograph(page, 'agent')
      await page.keyboard.press('Enter')
      await tabTo('New weight')
      await page.keyboard.type('3')
      await page.keyboard.press('Enter')
      await net.until(async () => (await providers()).some(({ weight, unavailable }) => weight === 3 && !unavailable))
    })

    it('tries a call, explains its routing, and draws its trace', async () => {
      await go('capabilities')
      await page.getByRole('link', { name: 'invoice.verify' }).click()
      assert.deepEqual(JSON.parse(await page.getByLabel('Input, as JSON').inputValue()), { id: 7 })
      await page.getByLabel('Input, as JSON').fill('{"id":')
      await press('Call')
      await shows('INVALID_JSON')
      assert.equal(await page.getByRole('status').getByRole('link').count(), 0)
      await page.getByLabel('Input, as JSON').fill('{"id": "seven"}')
      await press('Call')
      await shows('INVALID_INPUT')
      await page.getByLabel('Input, as JSON').fill('{"id": 8}')
      await press('Call')
      await shows(`"cents": ${2n ** 70n + 1n}`)
      await page.getByLabel('As seen by').selectOption(shop.id)
      await page.locator('meter').nth(1).waitFor()
      await photograph(page, 'capability')

      await page.getByRole('status').getByRole('link').click()
      await page.locator('.bar').first().waitFor()
      const rows = await page.locator('.waterfall li:not(.scale)').allInnerTexts()
      assert.deepEqual(
        rows.map((text) => text.replace(/^(\S+) \S+ (\S+ \S+)[^]*/, '$1 $2')),
        [
          'dashboard calls invoice.verify',
          'billing runs invoice.verify',
          'billing calls ledger.lookup',
          'ledger runs ledger.lookup'
        ]
      )
      await photograph(page, 'trace')
    })

    it('lists traces, and says why an id is not found', async () => {
      await go('traces')
      await row('shop').first().waitFor()
      const ids = await page.locator('td:first-child').allInnerTexts()
      assert.equal(new Set(ids).size, ids.length)
      await photograph(page, 'traces')
      await page.keyboard.press('/')
      await page.keyboard.type('ab'.repeat(16))
      await page.keyboard.press('Enter')
      await shows('NO_SUCH_TRACE')
    })

    it('replays a dead letter, and cancels a task', async () => {
      const task = await shop.send('print', { page: 12 }, { attempts: 1 })
      await go('tasks/dead')
      await shows(`Jammed ${EVIL_SHOWN}`)
      await press('Show input')
      await shows('"page": 12')
      await photograph(page, 'dead-letters')
      isPrinterJammed = false
      await press('Replay')
      await shows('No dead letters')
      assert.equal(await task.result(), 'printed')

      const endless = await shop.send('wait')
      await go('tasks')
      await row('running').waitFor()
      await press('Cancel')
      await assert.rejects(endless.result(), { code: 'CANCELED' })
    })

    it('discards a dead letter, but only once that is confirmed', async () => {
      isPrinterJammed = true
      const task = await shop.send('print', { page: 13 }, { attempts: 1 })
      await page.getByRole('link', { name: '1 dead' }).click()
      await page.evaluate(() => void (globalThis.confirm = (question) => !(globalThis.asked = question)))
      await press('Discard', row(task.id))
      assert.match(await page.evaluate(() => globalThis.asked), new RegExp(`^Delete the task ${task.id} of print`))
      await page.reload()
      assert.equal((await task.status()).state, 'dead')
      await press('Discard', row(task.id))
      await shows('No dead letters')
      await assert.rejects(task.status(), { code: 'NO_SUCH_TASK' })
    })

    it("resets a caller's open breaker", async () => {
      const breaker = async () => {
        const { candidates, leftOut } = await shop.call('reach.explain', { capability: 'print' }, { to: shop.id })
        return [...candidates, ...leftOut][0].breaker
      }
      while ((await breaker()) === 'closed') await assert.rejects(shop.call('print'), /Jammed/)
      await go('agents')
      await row('breaker open').getByRole('link', { name: 'shop' }).click()
      await shows(/It avoids ledger/)
      await photograph(page, 'breaker')
      await press('Reset')
      await page.getByText('breaker open').waitFor({ state: 'detached' })
      assert.equal(await breaker(), 'closed')
    })

    it('approves and refuses work', async () => {
      const [small, large] = [
        await shop.send('refund', { cents: 5 }),
        await shop.send('refund', { cents: 2n ** 64n + 1n })
      ]
      await shows('2 waiting')
      await go('tasks')
      await row(small.id).getByRole('link', { name: 'awaits approval' }).waitFor()
      await photograph(page, 'tasks')
      await page.getByRole('link', { name: '2 waiting' }).click()
      const card = (text) => page.locator('.card').filter({ hasText: text })
      await card('18446744073709551617').getByLabel('Reason').fill('Too much')
      await photograph(page, 'approvals')
      await press('Refuse', card('18446744073709551617'))
      await assert.rejects(large.result(), /Too much/)
      await press('Approve', card('"cents": 5'))
      assert.equal(await small.result(), 'paid')
      await shows('Nothing waits')
    })

    it("keeps a peer's text as text", async () => {
      const odd = await net.add('odd', { tags: { note: EVIL } }, (node) => {
        node.provide('odd.echo', { description: EVIL, input: { enum: [EVIL] }, approval: true }, () => EVIL)
        node.provide('odd.idle', () => {}).setReady(false, EVIL)
      })
      await net.converged()
      const task = await shop.send('odd.echo', EVIL)
      for (const place of [
        'capabilities',
        'capabilities/odd.echo',
        'capabilities/odd.idle',
        'agents/odd',
        'approvals'
      ]) {
        await go(place)
        await shows('<script>alert(1)</script>\\u202e')
        assert.equal(await page.locator('main img, main script').count(), 0, place)
        assert.doesNotMatch(await page.locator('main').innerText(), /\u202e/, place)
      }
      await task.cancel()
      await odd.stop()
    })

    it('fits a phone', async () => {
      await page.setViewportSize({ width: 380, height: 740 })
      for (const [place, ready] of [
        ['agents', 'table'],
        ['capabilities/invoice.verify', 'meter'],
        ['', '.vertex']
      ]) {
        await go(place)
        await page.locator(ready).first().waitFor()
        await page.waitForFunction(() => document.documentElement.scrollWidth <= 380)
      }
      await photograph(page, 'phone')
      await page.setViewportSize({ width: 1280, height: 800 })
    })

    it('shows a partition of which it is on one side, and its healing', async () => {
      net.partition([
        [operator.handle, shop, billing[0]],
        [ledger, billing[1]]
      ])
      await shows('2 of 4 nodes out of reach')
      await page.getByRole('link', { name: 'ledger: 1 instance, out of reach' }).waitFor()
      assert.match(await page.locator('.island.unreachable').textContent(), /2 nodes/)
      await photograph(page, 'partition')
      net.heal()
      await page.locator('.banner').first().waitFor({ state: 'detached' })
    })

    it('shows a partition of which it reaches both sides', async () => {
      for (const near of [shop, billing[0]]) {
        for (const far of [ledger, billing[1]]) {
          net.block(near, far)
          net.block(far, near)
        }
      }
      await shows('The team is partitioned')
      assert.ok((await page.locator('.island.side').count()) >= 2)
      await page.locator('.edge.broken').first().waitFor({ state: 'attached' })
      await photograph(page, 'sides')
      net.heal()
    })

    it('says when its server has gone, and comes back by itself', async () => {
      await served.dashboard.close()
      await shows('What you see is from')
      assert.match(await page.title(), /^⚠/)
      await photograph(page, 'disconnected')
      await served.reopen()
      await page.getByText('Live', { exact: true }).waitFor()
    })
  })

  // The nodes are simulated, and their time is kept level with the real one as far as the machine can.
  it('stays responsive with 200 nodes', async function () {
    this.timeout(230_000)
    const net = await createSimulation({ seed: 1, record: { calls: false, sampleEveryMs: false } })
    const operator = await addOperator(net)
    const trades = ['ocr', 'search', 'billing', 'planner', 'mailer']
    const nodes = []
    for (let at = 0; at < 200; at++) {
      const trade = trades[at % trades.length]
      nodes.push(await net.add(`${trade}-${at}`, (node) => node.provide(`${trade}.run`, () => at)))
    }
    await net.converged()
    const served = await serve(operator.node)
    const stop = repeat((turn) => {
      for (let at = turn % 5; at < 100; at += 5)
        nodes[at].call(`${trades[(at + 1) % 5]}.run`, null, { timeoutMs: 2000 }).catch(() => {})
      return net.sleep(100)
    }, 100)
    try {
      page = await openPage(browser, served.dashboard.newLink(), faults)
      await page.locator('.vertex').nth(199).waitFor()
      await page.locator('.edge').nth(39).waitFor({ state: 'attached' })
      await photograph(page, 'large')

      // The CPU time of the page's own thread, which other work on the machine does not stretch.
      const devtools = await page.context().newCDPSession(page)
      await devtools.send('Performance.enable', { timeDomain: 'threadTicks' })
      const busyMs = async () =>
        1000 * (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value
      const cost = async (action) => {
        const before = await busyMs()
        await action()
        await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))))
        return Math.round((await busyMs()) - before)
      }
      await page.locator('.vertex').first().focus()
      const costs = {
        'a step on the map': await cost(() => page.keyboard.press('ArrowDown')),
        'opening the table': await cost(() => page.keyboard.press('2'))
      }
      assert.equal(await page.locator('tbody tr').count(), 200)
      await page.keyboard.press('/')
      costs['a letter in its filter'] = await cost(() => page.keyboard.type('-'))
      console.log('      CPU time in ms:', costs)
      for (const [action, ms] of Object.entries(costs)) assert.ok(ms < 400, `${action} took ${ms} ms`)
      await page.keyboard.type('199')
      await row('ocr-0').waitFor({ state: 'detached' })
      assert.equal(await page.locator('tbody tr').count(), 1)

      await go('')
      net.partition([nodes.slice(150)])
      await page.getByText('50 of 200 nodes out of reach').waitFor({ timeout: 120_000 })
      await photograph(page, 'large-partition')
      await page.context().close()
    } finally {
      await stop()
      await served.close()
      await net.close()
    }
  })

  it('runs the demo under it, until Ctrl-C', async () => {
    const sandbox = new Sandbox()
    try {
      const run = sandbox.start(['demo', '--dashboard'])
      const [, url, file] = await run.shows('stdout', /is at (http\S+)\n.* is in (.*)\n/)
      page = await openPage(browser, url, faults)
      await page.getByLabel('Token').fill(readFileSync(file, 'utf8').trim())
      await press('Sign in')
      await page.locator('.edge text').nth(4).waitFor()
      await shows('1 dead')
      await shows(/\d waiting/)
      await photograph(page, 'demo')
      await go('tasks/dead')
      await shows("still waiting for an operator's approval")
      await page.context().close()
      run.child.kill('SIGINT')
      const { code, stderr } = await run.ended
      assert.deepEqual({ code, stderr }, { code: 0, stderr: '' })
    } finally {
      await sandbox.remove()
    }
  })
})
