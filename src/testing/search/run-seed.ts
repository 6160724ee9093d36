import { SECOND } from '../../protocol/limits.ts'
import { MENDING_MS } from '../checker/limits.ts'
import type { Verdict } from '../history.ts'
import type { TestNetwork } from '../interface.ts'
import { Faults } from './faults.ts'
import { Workload } from './workload.ts'

const STEPS = 40
const BLIND_FAULT_CHANCE = 0.08
const AIMED_FAULT_CHANCE = 0.09
/** A run needs no samples. */
export const SEARCH_RECORDING = { sampleEveryMs: false } as const

/** Random work among random faults, all from the simulation's seed. Closes the network. */
export async function runRandomScenario(net: TestNetwork): Promise<Verdict> {
  const { chance, pick, between } = net.random
  try {
    const faults = new Faults(net)
    const workload = new Workload(net, (node) => chance(AIMED_FAULT_CHANCE) && faults.strike(node, between(0, 15)))
    await workload.addNodes()
    if (chance(0.8)) await net.converged()
    for (let step = 0; step < STEPS; step++) {
      if (chance(BLIND_FAULT_CHANCE)) faults.strike(pick(net.nodes), 0)
      else workload.step()
      // Mostly within the few milliseconds that a message or a sync takes, since that is where the races are.
      await net.sleep(between(0, pick([0, 3, 10, 30, 300, 1.5 * SECOND])))
    }
    await faults.end()
    await workload.tasks.finish()
    await net.verdict()
    // From here on, nothing excuses a caller that has no memory of a key.
    await net.sleep(MENDING_MS + 1)
    await workload.repeatKeys()
    await workload.callEveryProvider()
    await workload.tasks.sendToEveryLine()
    // Views must also meet on who is gone.
    if (chance(0.3)) await pick(net.nodes)[pick(['crash', 'stop', 'cutPower'] as const)]()
    return await net.verdict()
  } finally {
    await net.close()
  }
}
