import assert from 'node:assert/strict'
import { createNode } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { Sandbox } from './sandbox.js'

describe('reach: routing', () => {
  let sandbox, desk
  const nodes = []
  const reach = (line) => sandbox.runHere(line.split(' '))

  async function start(name, tags) {
    const { home } = sandbox
    nodes.push(await createNode({ invite: await createInvite(name, { home }), home, tags }))
    return nodes.at(-1)
  }

  before(async () => {
    sandbox = new Sandbox()
    const [old, next] = [await start('old', { region: 'us' }), await start('next', { region: 'eu' })]
    const description = 'Summarizes a text'
    old.provide('summarize', { description, version: '1.4.0', cost: 1 }, () => 'old')
    next.provide('summarize', { description, version: '2.0.0', cost: 4 }, () => 'next')
    next.provide('render', { aliases: ['draw'] }, () => assert.fail('out of memory'))
    desk = await start('desk')
  })

  after(async () => {
    await Promise.all(nodes.map((node) => node.close({ graceMs: 0 })))
    await sandbox.remove()
  })

  it('holds calls and tasks to the flags, and names the one that nobody meets', async () => {
    assert.equal((await reach('call absent --fallback summarize --tag region=eu')).stdout, '"next"\n')
    assert.match((await reach('send summarize --version ^1 --follow')).stdout, /\n"old"\n$/)
    const { code, stderr } = await reach('call summarize --version ^1 --tag region=eu --timeout 300ms')
    assert.equal(code, 3)
    assert.match(stderr, /NO_PROVIDER.*`tags`: "old" has the tag "region=us"/)
  })

  it('refuses flags that make no sense', async () => {
    for (const flags of ['--tag eu', '--tag a=1 --tag a=2', '--min-success-rate 90', '--prefer good', '--all'])
      assert.equal((await reach(`explain summarize ${flags}`)).code, 2, flags)
  })

  it('explains an intent part by part, with the weight that an operator has set', async () => {
    assert.match((await reach('weight next 2 --capability summarize')).stdout, /next +\w+ +2 +0 +ready/)
    const { stdout } = await reach('explain summarize this text --version ^2 --min-success-rate 90%')
    assert.match(stdout, /^next +\w{8} +2\.0\.0 +100% +2 +2 +1 +1 +1 +1 +1 +0 of 256 busy$/m)
    assert.match(stdout, /^old +\w{8} +1\.4\.0 +version +is version 1\.4\.0, and the call needs "\^2"$/m)
    assert.match(stdout, /"summarize this text" leads to "summarize"/)
    assert.match((await reach('explain summarize?')).stdout, /leads to "summarize"/)
  })

  it("shows another node's open breaker, and resets it", async () => {
    for (let count = 0; count < 5; count++) await assert.rejects(desk.call('render'), { code: 'HANDLER_FAILED' })
    const { node, leftOut } = JSON.parse((await reach('explain render --from desk --json')).stdout)
    assert.deepEqual([node.id, leftOut[0].reason], [desk.id, 'has failed 5 times in a row, last with "out of memory"'])
    await assert.rejects(nodes[0].call('reach.breakers.reset', {}, { to: 'desk' }), { code: 'DENIED' })
    assert.match((await reach('reset-breaker next')).stdout, /^desk +next +\w+ +render +5$/m)
    assert.equal((await desk.explain('render')).candidates[0].successRate, 1)
  })

  it('resets a breaker that opened under an alias, and refuses a misspelt capability', async () => {
    for (let count = 0; count < 5; count++) await assert.rejects(desk.call('draw'), { code: 'HANDLER_FAILED' })
    assert.match((await reach('reset-breaker next --capability rendr')).stderr, /"next" does not provide "rendr"/)
    assert.match((await reach('reset-breaker next --capability render')).stdout, /^desk +next +\w+ +draw +5$/m)
  })

  it('says which capability still drains when its instance is resumed', async () => {
    await reach('drain next --capability render')
    assert.match((await reach('resume next')).stderr, /^note: "render" of "next" is draining\.\n$/)
  })
})
