import assert from 'node:assert/strict'
import { auditOf, ledgerOf, never, onWrite, SECOND, startTeam, updatesOf } from './team.js'

/** Each is given the machine and the write, and returns what the writer hears. */
const FAULTS = {
  'a power cut before': (machine) => (machine.powerCut(), never()),
  'a crash after': (machine, write) => write().then(() => (machine.crash(), never())),
  'a failure of': () => Promise.reject(new Error('no space left'))
}

/** One task starts at once, one queues at the provider, and one waits behind it in the sender's backlog. */
const OPTIONS = [{}, { affinity: 'a' }, { affinity: 'a', key: 'k' }]

/** Returns whether the side made as many writes as `point`. */
async function runWithFault({ side, fault, idempotent, streams, workMs, point }) {
  let writes = -Infinity
  const wrapStore = onWrite((write) => (++writes === point ? FAULTS[fault](team[side], write) : write()))
  const team = await startTeam({ seed: point, [side]: { wrapStore } })
  const provide = () =>
    team.provide(team.worker, 'work', { idempotent, concurrency: 1 }, async ({ ctx, input, sleep }) => {
      if (streams) await ctx.progress(input)
      if (workMs) await sleep(workMs)
      return input
    })
  await provide()
  await team.link()

  writes = 0
  const taken = new Map()
  const refused = []
  for (const [input, options] of OPTIONS.entries()) {
    team.caller.node.send('work', input, options).then(
      (task) => (taken.set(input, task.id), task.accepted().catch(() => {})),
      () => refused.push(input)
    )
  }
  await team.world.advance(400)
  const isReached = writes >= point
  writes = -Infinity
  if (isReached && fault !== 'a failure of') {
    await team[side].restart()
    if (side === 'worker') await provide()
  }

  // A task whose `send` never resolved may be there too, and is held to the same promises.
  const listed = await team.run(team.caller.node.tasks())
  const tasks = listed.map(({ id }) => team.task(id))
  const endings = await team.run(Promise.allSettled(tasks.map((task) => task.result())), 30 * SECOND)
  for (const id of taken.values())
    assert.ok(
      listed.some((task) => task.id === id),
      'a task was lost'
    )
  for (const input of refused) assert.ok(!team.inputs().includes(input), 'a refused task ran')
  for (const [at, { value, reason }] of endings.entries()) {
    const runs = team.runs.filter(({ ctx }) => ctx.id === tasks[at].id)
    if (!idempotent) assert.ok(runs.length <= 1, 'a task ran twice')
    if (!reason) {
      assert.equal(value, runs[0].input)
      const updates = await team.run(updatesOf(tasks[at]))
      assert.deepEqual(updates.slice(updates.lastIndexOf('restart') + 1), streams ? [value] : [])
    } else if (fault === 'a failure of') assert.match(reason.message, /updates cannot be stored/)
    else assert.deepEqual([side, idempotent, reason.outcome], ['worker', false, 'unknown'], reason.message)
  }
  // A start is recorded before the handler is entered, so one may be in doubt that never ran.
  const unrun = tasks.filter(({ id }) => !team.runs.some(({ ctx }) => ctx.id === id))
  assert.ok(unrun.length <= 1, 'work that had not started was given up')
  assert.ok(team.inputs().lastIndexOf(1) < team.inputs().indexOf(2) || !team.inputs().includes(2), 'out of order')
  await team.world.advance(50)
  for (const machine of [team.caller, team.worker]) {
    if (team.runs.length > 0) assert.deepEqual(ledgerOf(machine), auditOf(machine), `the ledger of ${machine.name}`)
  }
  return isReached
}

describe('a task is neither lost nor run twice', () => {
  for (const [side, sort, { idempotent = false, streams = true, workMs = 30 }] of [
    ['caller', '', {}],
    ['worker', '', {}],
    ['worker', ', and idempotent work is finished', { idempotent: true }],
    ['caller', ', while both sync a result at once', { streams: false }],
    ['worker', ', while both sync a result at once', { streams: false }],
    ['caller', ", while a result awaits its sender's sync", { streams: false, workMs: 0 }],
    ['worker', ", while a result awaits its sender's sync", { streams: false, workMs: 0 }]
  ]) {
    for (const fault of Object.keys(FAULTS)) {
      it(`by ${fault} any write of the ${side}${sort}`, async () => {
        let point = 1
        try {
          while (await runWithFault({ side, fault, idempotent, streams, workMs, point })) point++
        } catch (error) {
          throw new Error(`At write ${point}: ${error.message}`, { cause: error })
        }
        assert.ok(point > (streams ? 8 : 5), `only ${point} writes`)
      })
    }
  }
})
