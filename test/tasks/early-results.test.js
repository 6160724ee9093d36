import assert from 'node:assert/strict'
import { foldersOf, onWrite, SECOND, startTeam, times } from './team.js'

const RESULT = 'the result of brief work'

/** Both disks answer at once, as a quick one nearly does. `onRun` is called from the handler. */
async function startBriefTeam(onRun = () => {}) {
  const stored = []
  const quick = (onChange) =>
    onWrite(async (write, changes) => {
      changes.forEach(onChange)
      void write()
    })
  const noteResult = ([key, value]) => value && Buffer.from(value).includes(RESULT) && stored.push(key)
  const team = await startTeam({ worker: { wrapStore: quick(noteResult) }, caller: { wrapStore: quick(() => {}) } })
  await team.provide(team.worker, 'work', {}, () => (onRun(team), RESULT))
  await team.link()
  return Object.assign(team, { stored })
}

describe('the result of a brief task', () => {
  it('is not stored by its provider if its sender syncs it at once, and leaves nothing there', async () => {
    const team = await startBriefTeam()
    const sendInTurn = async () => {
      for (const _ of times(50, Number)) assert.equal(await (await team.caller.node.send('work')).result(), RESULT)
    }
    await team.run(sendInTurn())
    await team.world.advance(SECOND)
    assert.ok(team.stored.length < 25, `${team.stored.length} of 50 were stored`)
    assert.deepEqual([team.runs.length, foldersOf(team.worker)], [50, []])
  })

  for (const [how, stop] of Object.entries({
    'loses power a moment later': async ({ world, worker }) => (await world.advance(30), worker.powerCut()),
    'closes with no grace': (team) => team.close(team.worker, { graceMs: 0 })
  })) {
    it(`outlasts the death of its sender, though its provider ${how}`, async () => {
      const team = await startBriefTeam(({ caller }) => (caller.disk.isFull = true))
      const id = await team.send('work')
      await team.started()
      assert.deepEqual(team.stored, [])
      team.caller.crash()
      await stop(team)
      team.caller.disk.isFull = false
      await team.worker.restart()
      await team.caller.restart()
      assert.deepEqual([await team.result(id), team.runs.length], [RESULT, 1])
    })
  }
})

describe('the result of a longer task', () => {
  it("does not wait for its provider's disk, and leaves nothing there if the sender's is the quicker", async () => {
    let stall
    let resume
    const wrapStore = onWrite(async (write) => (await stall, write()))
    const team = await startTeam({ worker: { wrapStore } })
    await team.provideEcho({}, SECOND)
    const id = await team.send('echo', 1)
    await team.started()
    stall = new Promise((resolve) => (resume = resolve))
    assert.equal(await team.result(id), 1)
    await team.world.advance(SECOND)
    resume()
    await team.world.advance(SECOND)
    assert.deepEqual(foldersOf(team.worker), [])
  })
})
