import assert from 'node:assert/strict'
import { sharedVerifiers } from '../../dist/src/testing/shared-verifiers.js'
import { SECOND } from '../delivery/team.js'
import { codesOf, startAdministeredTeam } from './team.js'

describe("an invite's limits", () => {
  const limits = { provide: ['ocr.*', 'page.read'], call: ['ledger.lookup', 'job.*'] }
  let team, honest, rogue

  before(async () => {
    team = await startAdministeredTeam()
    honest = await team.start('honest', { invite: team.world.invite('honest', { limits }) })
    // It makes none of the checks that a node makes of itself.
    const createIdentity = (...given) => {
      const identity = sharedVerifiers.createIdentity(...given)
      return { ...identity, principal: { ...identity.principal, limits: undefined } }
    }
    const verifiers = { ...sharedVerifiers, createIdentity }
    rogue = await team.start('rogue', { invite: team.world.invite('rogue', { limits }), verifiers })
  })

  it('are told to an honest node at once', () => {
    const { node } = honest
    assert.throws(() => node.provide('pay', () => {}), { code: 'DENIED', message: /provide "pay", only ocr\.\*, page/ })
    assert.throws(() => node.provide('ocr.a', { aliases: ['pay'] }, () => {}), /provide "pay"/)
    assert.throws(() => node.subscribe('paid', () => {}), /subscribe to "paid".*--call/)
    assert.throws(() => node.publish('paid', 1), /publish "paid".*--provide/)
  })

  it("keep a rogue from drawing off another's work, by name or by alias", async () => {
    await team.provide(rogue, 'pay', {}, () => 'rogue')
    await team.provide(rogue, 'ocr.scan', { aliases: ['refund', 'ocr.old'] }, () => 'scanned')
    for (const name of ['pay', 'refund']) {
      await team.fails(team.caller.node.call(name, 0, { to: rogue.node.id }), 'NO_PROVIDER', 'not-run')
    }
    assert.equal(await team.call('ocr.old'), 'scanned')
    assert.deepEqual(await team.run(team.caller.node.find('pay')), [])
  })

  it('have its other calls and tasks denied by the provider, at once', async () => {
    for (const name of ['ledger.lookup', 'ledger.erase']) await team.provide(team.worker, name, {}, () => name)
    assert.equal(await team.run(rogue.node.call('ledger.lookup')), 'ledger.lookup')
    await team.fails(rogue.node.call('ledger.erase'), 'DENIED', 'not-run', /does not let it call "ledger.erase"/)
    await team.fails((await team.run(rogue.node.send('ledger.erase'))).result(), 'DENIED', 'not-run')
    assert.deepEqual([team.runsOf('ledger.erase'), team.seen('job.refused').length], [[], 2])
  })

  it('cover the events that it hears and those that it publishes', async () => {
    const heard = []
    const listen = ({ node }, event) => node.subscribe(event, () => heard.push(`${node.name} ${event}`))
    for (const event of ['job.done', 'salary']) listen(rogue, event)
    for (const event of ['page.read', 'alarm']) listen(team.worker, event)
    await team.world.advance(SECOND)
    for (const event of ['job.done', 'salary']) team.caller.node.publish(event, 1)
    for (const event of ['page.read', 'alarm']) rogue.node.publish(event, 1)
    await team.world.advance(SECOND)
    assert.deepEqual(heard.toSorted(), ['rogue job.done', 'worker1 page.read'])
  })

  it("are not escaped through a keeper of the agent's own", async () => {
    await team.start('keeper', { agent: 'rogue', settings: { tags: { 'reach.keeper': 'true' } } })
    const to = team.world.machines.get('keeper').node.id
    await team.fails(
      rogue.node.call('reach.tasks.hold', { capability: 'ledger.erase' }, { to }),
      'DENIED',
      'not-run',
      /may not call/
    )
  })
})

describe("an invite's instances", () => {
  it('are capped, and a place is free again once one has gone', async () => {
    const team = await startAdministeredTeam({ workers: 0 })
    const invite = team.world.invite('pair', { limits: { instances: 2 } })
    const [first] = [await team.start('a', { invite }), await team.start('b', { invite })]
    await assert.rejects(team.start('c', { invite }), { code: 'TOO_MANY_INSTANCES' })
    assert.equal(team.seen('peer.refused')[0].reason, 'surplus')
    first.crash()
    await first.restart()
    await team.close(first)
    await team.start('d', { invite })
    assert.deepEqual(await team.listedBy(team.caller), ['operator', 'pair', 'pair'])
  })

  describe('that meet through their home', () => {
    let team, first, options, isHomeShared

    beforeEach(async () => {
      team = await startAdministeredTeam({ workers: 0 })
      const invite = team.world.invite('single', { limits: { instances: 1 } })
      const cards = new Map()
      const meetLocals = async (self) =>
        isHomeShared ? [...cards.set(self.id, self).values()].filter(({ id }) => id !== self.id) : []
      isHomeShared = true
      options = { invite, seeds: [], meetLocals }
      first = await team.start('first', options)
    })

    it('are capped too, and the one that runs is left in peace', async () => {
      await assert.rejects(team.start('second', options), { code: 'TOO_MANY_INSTANCES' })
      await team.world.advance(30 * SECOND)
      assert.deepEqual(codesOf(first), [])
    })

    it('are told once, if they meet only after starting', async () => {
      isHomeShared = false
      const second = await team.start('second', options)
      isHomeShared = true
      await team.world.advance(30 * SECOND)
      assert.deepEqual(
        second.problems.map(({ code }) => code),
        ['TOO_MANY_INSTANCES']
      )
    })
  })
})
