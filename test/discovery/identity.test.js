import assert from 'node:assert/strict'
import { MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { createTeam, namesOf } from '../helpers/virtual-team.js'

describe("a node's own record", () => {
  it('is stepped past after a restart from an old copy of the disk', async () => {
    const { world, startMany, assertAllFind } = createTeam()
    const machines = await startMany(3)
    const restored = machines[2]
    const backup = restored.disk.copy()
    for (let count = 0; count < 10; count++) {
      restored.node.provide(`old${count}`, () => {})
      await world.advance(100)
    }
    await restored.revive({ disk: backup })
    await world.advance(SECOND)
    await assertAllFind(machines, namesOf(machines))
    assert.deepEqual(restored.problems, [])
  })

  it('stops the younger of two live nodes with one key, loudly', async () => {
    for (let seed = 1; seed <= 12; seed++) {
      const { world, start, startMany, assertAllFind } = createTeam(seed)
      const machines = await startMany(4)
      const elder = machines[3]
      const disk = elder.disk.copy()
      // Either twin may have counted further.
      for (let count = 0; count < seed % 4; count++) {
        elder.node.provide('passing', () => {}).withdraw()
        await world.advance(100)
      }
      const failure = await start('copy', { agent: elder.name, disk }).catch((error) => error)
      await world.advance(MINUTE / 4)
      const copy = world.machines.get('copy')
      assert.match(copy.problems.at(-1).message, /data folder was copied.*this one, stops/)
      const refusal = failure instanceof Error ? Promise.reject(failure) : copy.node.call('agent0')
      await assert.rejects(world.run(refusal), { code: 'DUPLICATE_IDENTITY' })
      await assertAllFind(machines, namesOf(machines))
      assert.equal(await world.run(machines[0].node.call(elder.name)), elder.name)
    }
  })

  it('stops exactly one of two twins of nearly one age', async () => {
    for (let seed = 1; seed <= 12; seed++) {
      const { world, start, startMany } = createTeam(seed)
      const [, original] = await startMany(2)
      world.hub.latencyMs = () => world.random.between(1, 100)
      await original.revive()
      await start('copy', { agent: original.name, disk: original.disk.copy() }).catch(() => {})
      // The elder's lead is now small beside the time that a record takes to arrive.
      world.hub.latencyMs = () => world.random.between(500, 1500)
      await world.advance(MINUTE)
      const stopped = [...world.machines.values()].filter(({ problems }) =>
        problems.some(({ message }) => message.includes('this one, stops'))
      )
      assert.equal(stopped.length, 1)
    }
  })

  it('goes to whichever agent opens the data folder next', async () => {
    const { world, start, startMany, assertAllFind } = createTeam()
    const [seed, first] = await startMany(2)
    first.crash()
    const second = await start('second', { disk: first.disk })
    await world.advance(SECOND)
    assert.equal(second.node.id, first.node.id)
    await assertAllFind([seed, second], [seed.name, 'second'])
    assert.equal(await world.run(seed.node.call('second', null, { to: 'second' })), 'second')
  })
})
