import assert from 'node:assert/strict'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { MemoryDisk } from '../../dist/src/testing/memory-disk.js'
import { VIRTUAL_EPOCH } from '../../dist/src/testing/virtual-clock.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { createRealKit } from '../ports/kits.js'
import { DAY, HOUR, MINUTE, SECOND, startTeam } from './team.js'

const FIXTURE = fileURLToPath(new URL('../fixtures/store-v1', import.meta.url))
const { date, ids, invites, tasks } = JSON.parse(readFileSync(join(FIXTURE, 'contents.json'), 'utf8'))

describe('the data folders of store version 1', () => {
  const kit = createRealKit()
  afterEach(kit.tidy)

  /** LevelDB opens a copy, and the nodes run on what it holds in virtual time, so today's date plays no part. */
  async function startAfter(downtimeMs) {
    const folder = await kit.newFolder()
    cpSync(FIXTURE, folder, { recursive: true })
    const optionsFor = async (name) => {
      const store = await openLevelStore(join(folder, name, 'store'))
      const disk = new MemoryDisk()
      disk.write(await store.range({ from: '', before: '\u{10ffff}' }))
      await store.close()
      return { disk, invite: parseInvite(invites[name]), skewMs: date + downtimeMs - VIRTUAL_EPOCH }
    }
    const team = await startTeam({ caller: await optionsFor('sender'), worker: await optionsFor('provider') })
    assert.deepEqual({ sender: team.caller.node.id, provider: team.worker.node.id }, ids)
    return team
  }

  async function assertEndingsKept(team) {
    assert.deepEqual(await team.result(tasks.done), { count: 2n ** 64n, bytes: Uint8Array.of(1, 2) })
    assert.equal(await team.result(tasks.uncollected), 'uncollected')
    for (const id of [tasks.done, tasks.uncollected]) assert.deepEqual(await team.updates(id), ['first', 'second'])
    assert.equal(await team.send('echo', 'keyed', { key: 'k' }), tasks.keyed)
    assert.equal(await team.result(tasks.keyed), 'keyed')
    await team.fails(team.task(tasks.canceled).result(), 'CANCELED', 'not-run')
    await team.fails(team.task(tasks.running).result(), 'UNREACHABLE', 'unknown')
    await team.fails(team.task(tasks.dead).result(), 'HANDLER_FAILED', 'failed', /it broke/)
    assert.equal((await team.dead('inspect', tasks.dead)).input, 'dead')
  }

  it('go on where they stopped', async () => {
    const team = await startAfter(HOUR - MINUTE)
    assert.equal((await team.status(tasks.asking)).asks.question, 'go on?')
    for (const name of ['echo', 'serial', 'later', 'safe'])
      await team.provide(team.worker, name, { idempotent: name === 'safe' }, ({ input }) => input)
    await assertEndingsKept(team)
    assert.equal(await team.run(team.caller.node.call('echo', 'keyed', { key: 'k' })), 'keyed')
    const unfinished = ['asking', 'delayed', 'firstInLine', 'inbox', 'secondInLine', 'waiting']
    assert.deepEqual(await team.results(unfinished.map((name) => tasks[name])), unfinished)
    assert.deepEqual([team.inputs().toSorted(), team.inputs().at(-1)], [unfinished, 'delayed'])
    assert.deepEqual(await team.close(team.caller), { waitingTasks: 0 })
  })

  it('keep their endings for years, and what was unfinished becomes a dead letter', async () => {
    const team = await startAfter(3000 * DAY)
    await team.provide(team.worker, 'later', {}, ({ input }) => input)
    await assertEndingsKept(team)
    await team.world.advance(SECOND)
    assert.deepEqual([(await team.dead('list')).length, team.runs], [8, []])
    await team.dead('replay', tasks.waiting)
    assert.equal(await team.result(tasks.waiting), 'waiting')
  })
})
