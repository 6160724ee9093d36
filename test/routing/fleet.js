/** A caller, and workers that differ, on virtual time. */
import { startTeam, times } from '../delivery/team.js'

/**
 * Each worker is `{ ms, settings, handler, name, ...options }`, and provides "work" unless it says otherwise. While its
 * machine `isBroken` it fails at once, and otherwise it gives its number after `machine.ms`.
 */
export async function startFleet(workers, { seed, caller } = {}) {
  const team = await startTeam({ workers: 0, seed, caller })
  team.world.hub.latencyMs = () => team.world.random.between(0.3, 0.7)
  team.serve = (machine, { name = 'work', handler, ...options } = {}) =>
    team.provide(machine, name, options, async (run) => {
      if (machine.isBroken) throw new Error('out of order')
      if (machine.ms) await run.sleep(machine.ms)
      return handler ? handler(run) : machine.number
    })
  for (const [number, { ms, isBroken, settings, ...options }] of workers.entries()) {
    const machine = Object.assign(await team.start(`w${number}`, { settings }), { number, ms, isBroken })
    team.workers.push(machine)
    machine.handle = await team.serve(machine, options)
  }
  await team.link()

  /** Makes the calls, and gives each worker's share of the runs. */
  team.shares = async (calls, { atOnce = 1, ...options } = {}) => {
    team.runs.length = 0
    let left = calls
    const loop = async () => {
      while (left-- > 0) await team.caller.node.call('work', 0, options).catch(() => {})
    }
    await team.run(Promise.all(times(atOnce, loop)), Infinity)
    return team.workers.map((worker) => team.runsAt(worker).length / team.runs.length)
  }
  team.explain = (options, target = 'work') => team.caller.node.explain(target, options)
  return team
}
