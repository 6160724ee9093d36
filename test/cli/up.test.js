import assert from 'node:assert/strict'
import { once } from 'node:events'
import { renameSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { createInvite, inspectInvite } from 'agent-reach/admin'
import { eventually, finds, RealTeam } from '../helpers/real-team.js'
import { Sandbox } from './sandbox.js'

// One sidecar's life, in order.
describe('reach up', () => {
  const TOKENS = ['the-first-long-token', 'the-second-long-token']
  let sandbox, team, caller, agent, up, started, url

  const settings = (more = {}) => ({
    inviteFile: 'billing.invite',
    requireInvite: true,
    http: { listen: 0, token: TOKENS[0] },
    capabilities: { work: { url, concurrency: 2 } },
    ...more
  })
  const statusOf = async (path, token) =>
    (await fetch(started.http + path, { headers: { authorization: `Bearer ${token}` } })).status

  /** Resolves with what the sidecar said of it. */
  async function reload(given) {
    if (given) sandbox.write('reach.yaml', JSON.stringify(given, undefined, 2))
    up.stderr = ''
    up.child.kill('SIGHUP')
    await up.shows('stderr', /reloaded/)
    return up.stderr
  }

  /** Resolves once the agent has the job. */
  async function startJob() {
    const arrival = once(agent, 'request')
    const result = caller.call('work').catch((error) => error)
    const [, response] = await arrival
    return { result, finish: () => response.setHeader('content-type', 'application/json').end('"done"') }
  }

  before(async () => {
    sandbox = new Sandbox()
    team = new RealTeam()
    team.home = sandbox.home
    agent = createServer((request) => request.resume())
    await once(agent.listen(0, '127.0.0.1'), 'listening')
    url = `http://127.0.0.1:${agent.address().port}/`
    sandbox.write('billing.invite', await createInvite('billing', { home: sandbox.home }))
    sandbox.write('reach.yaml', JSON.stringify(settings()))
    up = sandbox.start(['up', '--json'])
    caller = await team.create({ invite: await createInvite('desk', { home: sandbox.home, roles: ['operator'] }) })
    started = JSON.parse((await up.shows('stdout', /.*\n/))[0])
    await eventually(() => finds(caller, 'work'))
  })

  after(async () => {
    agent.closeAllConnections()
    agent.close()
    await team.remove()
    await sandbox.remove()
  })

  it('reloads while a job runs, and says what has to wait for a restart', async () => {
    const job = await startJob()
    const capabilities = { work: { url, concurrency: 3 }, more: { url } }
    const said = await reload(
      settings({ capabilities, weight: 5, tags: { a: 'b' }, http: { listen: 0, token: TOKENS[1] } })
    )
    assert.match(
      said,
      /only with a restart: tags\.\n.*reloaded: weight, http.token, capabilities.work, capabilities.more\n/
    )
    await eventually(async () => (await caller.find('more'))[0]?.providers[0].weight === 5)
    assert.deepEqual(
      [await statusOf('/openapi.json', TOKENS[0]), await statusOf('/openapi.json', TOKENS[1])],
      [401, 200]
    )
    job.finish()
    assert.equal(await job.result, 'done')
  })

  it('keeps all of the old settings if any of the new is wrong', async () => {
    assert.match(await reload(settings({ wieght: 1 })), /reach.yaml:\d+:3: .* mean "weight"[^]*old settings stay/)
    const unsound = settings({ capabilities: { work: { url, input: { type: 'strin' } } } })
    assert.match(await reload(unsound), /unsound input schema[^]*old settings stay/)
    rmSync(join(sandbox.folder, 'reach.yaml'))
    assert.match(await reload(), /Cannot read the file "reach.yaml"[^]*old settings stay/)
    assert.deepEqual(
      [await statusOf('/openapi.json', TOKENS[0]), await statusOf('/openapi.json', TOKENS[1])],
      [401, 200]
    )
    const { capabilities } = await caller.call('reach.status', undefined, { to: started.id })
    assert.deepEqual(capabilities.map(({ name }) => name).toSorted(), ['more', 'work'])
  })

  it("takes up a renewed invite from its file by itself, and refuses another agent's", async () => {
    const replace = (text) => renameSync(sandbox.write('next', text), join(sandbox.folder, 'billing.invite'))
    const job = await startJob()
    replace(await createInvite('other', { home: sandbox.home }))
    await up.shows('stderr', /old invite stays in force.* is for "other"/)
    const renewed = await createInvite('billing', { home: sandbox.home, expiresInMs: 1e11 })
    replace(`${renewed}\r\n`)
    await up.shows('stderr', /renewed/)
    const { inviteExpires } = await caller.call('reach.status', undefined, { to: started.id })
    assert.equal(inviteExpires, inspectInvite(renewed).expiresAt.toISOString())
    job.finish()
    assert.equal(await job.result, 'done')
  })

  it('on SIGTERM turns unready, lets work finish, and gives up the rest when the grace ends', async () => {
    await reload(settings({ grace: '3s' }))
    const [quick, stuck] = [await startJob(), await startJob()]
    up.child.kill('SIGTERM')
    await up.shows('stderr', /Draining for up to 3s/)
    await eventually(async () => (await statusOf('/readyz')) === 503)
    quick.finish()
    assert.equal(await quick.result, 'done')
    assert.equal((await up.ended).code, 0)
    assert.equal((await stuck.result).outcome, 'unknown')
  })
})
