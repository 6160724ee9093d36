import assert from 'node:assert/strict'
import fc from 'fast-check'
import { z } from 'zod'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { nextTeamKey, teamIdOf } from '../../dist/src/trust/team-key.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { TeamRecords } from '../../dist/src/trust/team-records.js'
import { teamKeyOf } from './members.js'
import { startAdministeredTeam } from './team.js'

const NOTE = { kind: 'note', schema: z.string() }
const key = teamKeyOf('acme')
const second = nextTeamKey(key, Buffer.alloc(32, 2))
const empty = () => new TeamRecords(teamIdOf(key.publicKey))
const note = (version, body, { name = 'a', by = key } = {}) =>
  signTeamRecord(by, { kind: 'note', name, version, body }).bytes
const keyRecord = (by, retired) =>
  signTeamRecord(by, { kind: 'key', name: 'current', version: 1, body: { retired } }).bytes

describe("a team's records", () => {
  it('end the same in any order, however often each comes', () => {
    const pool = [note(1, 'x'), note(2, 'y'), note(2, 'z'), note(1, 'p', { name: 'b' }), note(3, null, { name: 'b' })]
    const outcomeOf = (order) => {
      const records = empty()
      for (const bytes of order) records.take(bytes)
      return [...records.list(NOTE)]
    }
    const expected = outcomeOf(pool)
    assert.deepEqual(
      expected.map(([name]) => name),
      ['a']
    )
    const orders = fc.shuffledSubarray([...pool, ...pool], { minLength: 2 * pool.length })
    fc.assert(
      fc.property(orders, (order) => assert.deepEqual(outcomeOf(order), expected)),
      { seed: 1, numRuns: 20 }
    )
  })

  it('take no old record again, however it is packed, and none that was altered or is of another team', () => {
    const records = empty()
    assert.equal(records.take(note(2, 'new')), 'news')
    const [seal, content] = unpack(note(2, 'new'))
    for (const old of [note(1, 'old'), note(2, 'new'), pack([{ ...seal, padding: 1 }, content])]) {
      assert.equal(records.take(old), 'known')
    }
    const altered = pack([seal, pack({ ...unpack(content), version: 3 })])
    const adopted = Object.assign(teamKeyOf('other'), { pedigree: second.pedigree })
    for (const forged of [altered, note(3, 'x', { by: teamKeyOf('other') }), note(3, 'x', { by: adopted }), pack(7)]) {
      assert.equal(records.take(forged), 'forged')
    }
    assert.equal(records.get(NOTE, 'a'), 'new')
  })

  it('let a later key outrank any version, and take nothing from a retired key or a fork', () => {
    const records = empty()
    records.take(note(Number.MAX_SAFE_INTEGER, 'stuck'))
    assert.equal(records.take(note(1, 'free', { by: second })), 'news')
    records.take(keyRecord(second, 0))
    const fork = nextTeamKey(nextTeamKey(key, Buffer.alloc(32, 3)), Buffer.alloc(32, 4))
    assert.equal(records.take(keyRecord(fork, 2)), 'retired')
    assert.equal(records.take(note(1, 'x', { name: 'b' })), 'news')
    records.take(signTeamRecord(second, { kind: 'key', name: 'current', version: 2, body: { retired: 1 } }).bytes)
    assert.equal(records.take(note(2, 'y', { name: 'b' })), 'retired')
    assert.deepEqual([...records.list(NOTE).values()], ['free', 'x'])
  })
})

describe('a signed record', () => {
  const holders = (team) => new Set(team.seen('team.changed').map(({ node }) => node))

  it('reaches every node, is counted once on disk, and names a node that did not confirm', async () => {
    const team = await startAdministeredTeam({ workers: 3 })
    const [first, , frozen] = team.workers
    frozen.freeze()
    const { confirmed, unconfirmed } = await team.run(team.admin.set(NOTE, 'a', 'hello'))
    assert.deepEqual([confirmed, unconfirmed.map(({ agent }) => agent)], [3, ['worker3']])
    frozen.thaw()
    await team.run(() => holders(team).size === 5)

    first.powerCut()
    team.world.partition([first])
    team.events.length = 0
    await first.restart()
    team.world.heal()
    await team.world.advance(10_000)
    assert.deepEqual(team.seen('team.changed'), [], 'it was no news after the power cut')
  })

  it('is confirmed by a node that was too busy for the first request', async () => {
    const team = await startAdministeredTeam({ workers: 3 })
    const [busy, , frozen] = team.workers
    for (const machine of [busy, frozen]) machine.freeze()
    const publishing = team.admin.set(NOTE, 'a', 'hello')
    await team.world.advance(8000)
    busy.thaw()
    const { confirmed, unconfirmed } = await team.run(publishing)
    assert.deepEqual([confirmed, unconfirmed.map(({ agent }) => agent)], [3, ['worker3']])
    assert.doesNotMatch(unconfirmed[0].reason, /timeoutMs/)
  })

  it('reaches a newcomer before any manifest does', async () => {
    const team = await startAdministeredTeam()
    await team.run(team.admin.set(NOTE, 'a', 'hello'))
    await team.start('late')
    assert.equal(team.events.find(({ node }) => node === 'late').type, 'team.changed')
  })
})
