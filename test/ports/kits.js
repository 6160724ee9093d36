/** The real parts and their twins behind one shape, so that each contract is written once. */
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { until } from '../../dist/src/protocol/chores.js'
import { systemClock } from '../../dist/src/system.js'
import { Timeline } from '../../dist/src/testing/timeline.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'

const PATIENCE_MS = 20_000

/** `run` waits for a promise or a condition, and `later` adds a step to `tidy`. */
export function createRealKit() {
  const steps = []
  return {
    clock: systemClock,
    async run(goal) {
      if (typeof goal !== 'function') return goal
      await until(systemClock, PATIENCE_MS, goal)
      if (!goal()) throw new Error(`Still waiting for ${goal}`)
    },
    later: (step) => void steps.push(step),
    async tidy() {
      for (const step of steps.splice(0).toReversed()) await step()
    },
    async newFolder() {
      const folder = await mkdtemp(join(tmpdir(), 'reach-store-'))
      this.later(() => rm(folder, { recursive: true }))
      return folder
    }
  }
}

export function createVirtualKit() {
  const timeline = new Timeline()
  return { timeline, clock: new VirtualClock(timeline), run: (goal) => timeline.runUntil(goal), async tidy() {} }
}
