import assert from 'node:assert/strict'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { eventually, finds } from '../helpers/real-team.js'
import { McpTeam, textOf, unruly } from './team.js'

const script = (code) => [process.execPath, '-e', code]

describe('reach bridge mcp', () => {
  let team
  const text = async (...call) => textOf(await team.call(...call))
  const holds = (count, options) => eventually(async () => (await text('u.held', {}, options)) === String(count))
  const usual = { command: unruly('--banner'), hide: ['unsound-not'], idempotent: ['count'] }

  before(async () => {
    team = await new McpTeam().start()
    process.env.REACH_WEBHOOK_SECRET = 'hidden'
    await team.apply({ u: { ...usual, env: { GIVEN: 'yes' } } })
    await team.offers('u.ask').finally(() => delete process.env.REACH_WEBHOOK_SECRET)
  })
  after(() => team.remove())

  it('offers the tools of every page, odd ones too, and fails over only what may run twice', async () => {
    const found = await team.caller.find()
    const idempotent = found.filter(({ providers }) => providers[0].idempotent).map(({ name }) => name)
    assert.equal(found.length, 18)
    assert.deepEqual(idempotent, ['u.count', 'u.hold', 'u.pid'])
    assert.equal(await text('u.odd_name_', { a: 1 }), 'odd')
    assert.equal(await text('u.unsound'), 'unsound')
    await team.logs(/^warning: mcp bridge u: No tool fits "unsound-not"/)
    await team.logs(/This is not MCP: Starting the server/)
  })

  it("keeps reach's secrets from the server", async () => {
    const env = JSON.parse(await text('u.env'))
    assert.deepEqual([env.REACH_WEBHOOK_SECRET, env.GIVEN, env.PATH], [undefined, 'yes', process.env.PATH])
  })

  it('checks input and results, but takes an isError result as the answer', async () => {
    const result = { content: [{ type: 'text', text: 'é' }], structuredContent: { count: 1 }, _meta: { a: 1 }, more: 2 }
    assert.deepEqual(await team.call('u.give', result), result)
    const refusal = { content: [], structuredContent: { count: 'none' }, isError: true }
    const breakers = []
    const stop = team.caller.observe(({ type }) => type === 'breaker.opened' && breakers.push(type))
    for (let time = 0; time < 30; time++) assert.deepEqual(await team.call('u.give', refusal), refusal)
    stop()
    assert.deepEqual(breakers, [])
    await assert.rejects(team.call('u.give', { ...refusal, isError: false }), { code: 'INVALID_OUTPUT' })
    for (const input of [{ count: 'one' }, 'one', { count: 1, id: 2n ** 70n }])
      await assert.rejects(team.call('u.count', input), { code: 'INVALID_INPUT', outcome: 'not-run' })
    const mcpError = { code: -32602, message: 'No such city', data: { near: 'Oslo' } }
    await assert.rejects(team.call('u.refuse'), { code: 'INVALID_INPUT', outcome: 'failed', details: { mcpError } })
  })

  it('follows changes of the list', async () => {
    await team.call('u.add', { name: 'fresh', remove: 'unsound' })
    assert.equal(await text('u.fresh'), 'fresh')
    await team.withdraws('u.unsound')
  })

  it("passes a question to its call's caller, and to nobody when that is in doubt", async () => {
    const asked = []
    const onAsk = (question) => asked.push(question) && { action: 'decline' }
    assert.equal(await text('u.ask', {}, { onAsk }), 'decline')
    assert.match(await text('u.ask', { method: 'roots/list' }, { onAsk }), /not found/)
    const holding = team.call('u.hold', {}, { onAsk })
    await holds(1)
    assert.match(await text('u.ask', {}, { onAsk }), /cannot tell which/)
    await team.call('u.release')
    await holding
    assert.deepEqual(
      asked.map(({ method, params }) => [method, params.message]),
      [['elicitation/create', 'Sure?']]
    )
  })

  it('passes a cancellation on', async () => {
    const canceling = new AbortController()
    const holding = team.call('u.hold', {}, { signal: canceling.signal })
    await holds(1)
    canceling.abort()
    await assert.rejects(holding, { code: 'CANCELED' })
    await eventually(async () => (await text('u.canceled')) === '1')
    await team.call('u.release')
  })

  for (const [tool, message] of [
    ['crash', /exited with 3.*out of memory/],
    ['garble', /not MCP.*working\.\.\./]
  ]) {
    it(`gives the server's own words after a ${tool}, and starts it again`, async () => {
      const pid = await text('u.pid')
      await assert.rejects(team.call(`u.${tool}`), { code: 'UNREACHABLE', outcome: 'unknown', message })
      assert.notEqual(await text('u.pid'), pid)
    })
  }

  it('moves read-only calls under way to another copy', async () => {
    const pid = await text('u.pid')
    const holding = Promise.all(Array.from({ length: 20 }, () => text('u.hold')))
    await holds(20)
    const other = await team.assemble('other', { seed: team.node })
    await team.apply({ u: { command: unruly() } }, team.bridgesOn(other))
    const otherPid = await text('u.pid', {}, { to: 'other' })
    process.kill(Number(pid), 'SIGKILL')
    let released = 0
    await eventually(async () => {
      for (const to of ['other', 'bridge'])
        released += Number(await text('u.release', {}, { to, attempts: 1 }).catch(() => 0))
      return released === 20
    })
    const pids = await holding
    assert.ok(pids.includes(otherPid) && !pids.includes(pid))
    await other.close({ graceMs: 0 })
  })

  it('lets a call finish at the old server when its settings change, and takes one call at a time if told', async () => {
    const pid = await text('u.pid')
    let answer
    const asking = text('u.ask', {}, { onAsk: () => new Promise((resolve) => (answer = resolve)) })
    await eventually(() => answer)
    await team.apply({
      u: { command: unruly('--strict'), prefix: '*', tools: ['ask', 'p*'], hide: ['pid'], serial: true }
    })
    await team.offers('unruly.ask')
    assert.deepEqual(
      (await team.caller.find()).map(({ name }) => name),
      ['unruly.ask']
    )
    answer({ action: 'cancel' })
    assert.equal(await asking, 'cancel')
    await eventually(() => !existsSync(`/proc/${pid}`))
    const actions = ['accept', 'decline', 'cancel']
    const calls = actions.map((action) => text('unruly.ask', {}, { onAsk: () => ({ action }) }))
    assert.deepEqual(await Promise.all(calls), actions)
  })

  it('withdraws a server that hangs, and leaves a call under way its time', async () => {
    await team.apply({ h: { command: unruly(), hangTimeout: '300ms' } })
    await team.offers('h.pid')
    const pid = Number(await text('h.pid'))
    let isOver = false
    const frozen = team.call('h.freeze').catch(() => (isOver = true))
    await team.logs(/^error: mcp bridge h: It has not answered for 300ms.*deadlock/)
    await team.withdraws('h.pid')
    assert.equal(isOver, false)
    process.kill(pid, 'SIGCONT')
    assert.equal(await text('h.pid'), String(pid))
    process.kill(pid, 'SIGKILL')
    await frozen
  })

  it('keeps trying a server that will not start, until it does', async () => {
    const ready = join(team.folder, 'ready')
    const command = ['sh', '-c', '[ -e ready ] && exec "$@"; echo "no API key" >&2; exit 2', 'sh', ...unruly()]
    await team.apply({ late: { command } })
    await team.logs(/^error: mcp bridge late: It exited with 2\..*no API key/)
    assert.equal(team.bridges.isReady || (await finds(team.caller, 'late.pid')), false)
    writeFileSync(ready, '')
    await team.offers('late.pid')
  })

  for (const [fault, settings, message] of [
    ['is missing', { command: ['no-such-program'] }, /"no-such-program" is missing/],
    ['has no folder', { command: unruly(), cwd: 'nowhere' }, /no folder/],
    ['floods', { command: ['yes', 'junk'] }, /not MCP.*junk/],
    ['pages for ever', { command: unruly('--endless') }, /no last page/],
    [
      'is silent',
      { command: ['sh', '-c', 'echo log in first >&2; exec sleep 60'], startTimeout: '300ms' },
      /within 300ms.*log in first/
    ],
    ['prints one endless line', { command: script(`process.stdout.write('x'.repeat(26e6))`) }, /line over the limit/]
  ]) {
    it(`fails the start for a required server that ${fault}`, async () => {
      const bridges = team.bridgesOn(team.node)
      await team.apply({ bad: { ...settings, required: true } }, bridges)
      await assert.rejects(bridges.started(), message)
      await bridges.close()
    })
  }
})
