import assert from 'node:assert/strict'
import { once } from 'node:events'
import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import * as admin from 'agent-reach/admin'
import { limits } from '../../dist/src/protocol/limits.js'
import { Sandbox } from '../cli/sandbox.js'
import { eventually, finds, portOf, RealTeam } from '../helpers/real-team.js'

describe('administering real nodes', () => {
  let team, home, where, seed, server, file
  const warnings = []
  const inviteFor = (agent, terms) => admin.createInvite(agent, { ...where, ...terms })
  /** On a machine of its own, with neither the team's key nor its records. */
  const startElsewhere = (invite) =>
    team.create({ invite, home: join(team.folder, 'elsewhere', admin.inspectInvite(invite).id) })
  const { emitWarning } = process

  before(async () => {
    process.emitWarning = (_message, { code }) => warnings.push(code)
    ;({ home } = team = new RealTeam())
    await assert.rejects(admin.revoke('anyone', { home }), /needs a team's key/)
    ;({ file } = await admin.createTeam('acme', { home }))
  })
  after(async () => {
    await team.remove()
    process.emitWarning = emitWarning
  })

  it('keeps a revocation made while no node is up, for the first that starts in the home', async () => {
    const early = await admin.createInvite('early', { home })
    assert.deepEqual(await admin.revoke('early', { home }), { confirmed: 0, unconfirmed: [], instances: 0 })
    seed = await team.create({ name: 'seed' })
    where = { home, bootstrap: seed.addresses[0] }
    await assert.rejects(team.create({ invite: early, home: join(team.folder, 'early'), bootstrap: seed.addresses }), {
      code: 'REVOKED'
    })
  })

  it('ends a call at a provider that is revoked, and takes it back with a new invite', async () => {
    server = await startElsewhere(await inviteFor('server', { provide: ['work'] }))
    let hasStarted = false
    server.provide('work', (hangs) => (hangs ? new Promise(() => (hasStarted = true)) : 'done'))
    const failing = assert.rejects(seed.call('work', true), { outcome: 'unknown', message: /was revoked/ })
    await eventually(() => hasStarted)
    assert.deepEqual(await admin.revoke('server', { home }), { confirmed: 1, unconfirmed: [], instances: 1 })
    await failing
    await eventually(() => warnings.includes('REVOKED'))
    assert.ok(!(await finds(seed, 'work')))
    await server.renewInvite(await inviteFor('server'))
    assert.equal(await seed.call('work', false, { waitForProvider: true }), 'done')
  })

  it("rotates the key while calls go on, and the home's own nodes follow by themselves", async () => {
    const stale = join(team.folder, 'stale')
    cpSync(join(home, 'teams'), join(stale, 'teams'), { recursive: true })
    let isRotating = true
    const calling = (async () => {
      while (isRotating) {
        assert.equal(await seed.call('work'), 'done')
        await new Promise((resolve) => setTimeout(resolve, 10))
      }
    })()
    const rotating = (async () => {
      assert.equal((await admin.rotateKey({ home })).confirmed, 2)
      await server.renewInvite(await inviteFor('server', { call: [], instances: 3 }))
      assert.equal((await admin.retireKeys({ home })).confirmed, 2)
    })().finally(() => (isRotating = false))
    await Promise.all([calling, rotating])
    const revoking = admin.revoke('server', { ...where, home: stale, team: 'acme' })
    await assert.rejects(revoking, { code: 'DENIED', message: /no longer takes the key/ })
  })

  it('lists the invites from the command line', async () => {
    const sandbox = new Sandbox()
    team.later(() => sandbox.remove())
    const { stdout } = await sandbox.run(['invites'], { env: { REACH_HOME: home } })
    assert.match(stdout, /early +retired +0 +1 /)
    assert.match(stdout, /server +valid +1 +2 .* call nothing; instances 3\n/)
  })

  it("refuses a team file whose pedigree is not its key's", async () => {
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), seed: '1'.repeat(64) }))
    await assert.rejects(inviteFor('late'), { code: 'STORE_DAMAGED', message: /"pedigree" does not lead to its key/ })
  })
})

describe('a flood of handshakes that stall', () => {
  let team
  before(() => (team = new RealTeam()))
  after(() => team.remove())

  it('makes way for a member', async () => {
    const seed = await team.assemble('seed')
    seed.provide('work', () => 'done')
    const sockets = []
    team.later(() => sockets.forEach((socket) => socket.destroy()))
    const stall = () => {
      const socket = connect(portOf(seed), '127.0.0.1').on('error', () => {})
      sockets.push(socket.resume())
      return once(socket, 'connect')
    }
    for (let count = 0; count < limits.handshakes; count++) await stall()
    const member = await team.assemble('member', { seed })
    assert.equal(await member.call('work', 0, { waitForProvider: true }), 'done')
    await eventually(() => sockets[0].destroyed)
    assert.ok(!sockets.at(-1).destroyed, 'the member did not have to wait for them all to time out')
  })
})
