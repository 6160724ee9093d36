import { SECOND } from '../../protocol/limits.ts'
import type { Verdict } from '../history.ts'
import type { TestNetwork } from '../interface.ts'
import { Faults } from './faults.ts'
import { Workload } from './workload.ts'

const STEPS = 60
const FAULT_CHANCE = 0.15
/** A run needs no samples. */
export const SEARCH_RECORDING = { sampleEveryMs: false } as const

/** Random calls among random faults, all from the simulation's seed. Closes the network. */
export async function runRandomScenario(net: TestNetwork): Promise<Verdict> {
  const { chance, pick, between } = net.random
  try {
    const workload = new Workload(net)
    const faults = new Faults(net)
    await workload.addNodes()
    if (chance(0.8)) await net.converged()
    for (let step = 0; step < STEPS; step++) {
      if (chance(FAULT_CHANCE)) faults.step()
      else workload.step()
      // Mostly within the few milliseconds that a message or a sync takes, since that is where the races are.
      await net.sleep(between(0, pick([0, 3, 10, 30, 300, 1.5 * SECOND])))
    }
    await faults.mended()
    await net.verdict()
    await workload.repeatKeys()
    return await net.verdict()
  } finally {
    await net.close()
  }
}
