import assert from 'node:assert/strict'
import { basename, join } from 'node:path'
import { openFolder, openFreeFolder } from '../../dist/src/home/data-folders.js'
import { createRealKit } from '../ports/kits.js'
import { SECOND, startTeam } from './team.js'

describe('a free data folder', () => {
  const kit = createRealKit()
  afterEach(kit.tidy)

  it('is taken for unfinished tasks, then for outcomes and dead letters, then for keys', async () => {
    const team = await startTeam({ workers: 4 })
    const [empty, keyed, uncollected, dead] = team.workers
    await team.provideEcho({}, SECOND)
    for (const { name } of [keyed, uncollected])
      await team.run(team.caller.node.call('echo', 1, { key: name, to: name }))
    const task = await team.run(dead.node.send('missing', 1, { timeoutMs: SECOND }))
    await team.fails(task.result(), 'NO_PROVIDER', 'not-run')
    await team.accepted(await team.send('echo', 1, { to: uncollected.name }))
    team.caller.crash()
    await team.world.advance(2 * SECOND)

    const parent = await kit.newFolder()
    for (const [index, { disk }] of [empty, keyed, uncollected, dead, team.caller].entries()) {
      const { store } = await openFolder(join(parent, String(index + 1)))
      await store.write(disk.range({ from: '', before: '\u{10ffff}' }), { sync: false })
      await store.close()
    }
    const taken = []
    while (taken.length < 5) taken.push(await openFreeFolder(parent, empty.node.team.id))
    await Promise.all(taken.map(({ store }) => store.close()))
    assert.deepEqual(
      taken.map(({ dir }) => basename(dir)),
      ['5', '3', '4', '2', '1']
    )
  })
})
