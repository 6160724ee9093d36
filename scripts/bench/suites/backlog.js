// Fills an outbox while nobody provides, kills its node, starts it again, and then lets a provider drain it.
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { median } from 'simple-statistics'
import { atMost, figure, MB, table, verdict } from './format.js'

const PARTS = 10
const STALL_MS = 60_000
const LEVEL_SHARE = 0.75
const load = { operation: 'enqueue', payload: 'text', size: 256, inFlight: 256 }

const peakMB = async (agent) => (await agent.ask('memory')).peakRss / MB

async function untilServed(provider, count) {
  for (let served = 0, movedAt = performance.now(); served < count; await sleep(250)) {
    const latest = await provider.ask('inspect', { what: 'served' })
    if (latest > served) [served, movedAt] = [latest, performance.now()]
    if (performance.now() - movedAt > STALL_MS) throw new Error(`the backlog stalled at ${served} of ${count} tasks`)
  }
}

export const backlog = {
  async measure(lab, { tasks }) {
    const step = Math.max(2, Math.ceil(tasks / PARTS))
    const sender = { dir: join(lab.dir, 'sender'), alone: true }
    const filler = await lab.agent('reach')
    await filler.ask('connect', sender)
    const fillRates = []
    for (let part = 0; part < PARTS; part++)
      fillRates.push((await filler.ask('drive', { ...load, calls: step })).perSecond)
    const fillingMB = await peakMB(filler)
    filler.crash()
    await filler.stop()

    const drainer = await lab.agent('reach')
    const restartMs = drainer.importMs + (await drainer.ask('connect', sender)).connectMs
    const provider = await lab.agent('reach')
    await provider.ask('serve', { markEvery: step })
    await untilServed(provider, step * PARTS)
    const marks = await provider.ask('inspect', { what: 'marks' })
    const drainRates = fillRates.map((_, part) => (step * 1000) / (marks[part + 1] - marks[part]))
    const peaksMB = { filling: fillingMB, draining: await peakMB(drainer), provider: await peakMB(provider) }

    const slowestShare = Math.min(...drainRates) / median(drainRates)
    const targets = {
      memory: atMost(Math.max(...Object.values(peaksMB)), 300, 'MB'),
      restart: atMost(restartMs, 5000, 'ms'),
      level: { text: `${LEVEL_SHARE}x or more`, met: slowestShare >= LEVEL_SHARE }
    }
    return { tasks: step * PARTS, peaksMB, restartMs, fillRates, drainRates, slowestShare, targets }
  },

  render({ tasks, peaksMB, restartMs, fillRates, drainRates, slowestShare, targets }) {
    const peaks = Object.entries(peaksMB).map(([when, peak]) => `${when} ${figure(peak)} MB`)
    const verdicts = table(
      [`a backlog of ${figure(tasks)} tasks of 256 B`, 'measured', 'must reach, and the goal'],
      [
        ['peak RSS', peaks.join(', '), verdict(targets.memory)],
        ['import and createNode after SIGKILL', `${figure(restartMs)} ms`, verdict(targets.restart)],
        ["the drain's slowest tenth, to its median", `${slowestShare.toFixed(2)}x`, verdict(targets.level)]
      ]
    )
    const rates = table(
      ['tenth', ...fillRates.map((_, part) => String(part + 1))],
      [
        ['sent per s', ...fillRates.map(figure)],
        ['drained per s', ...drainRates.map(figure)]
      ]
    )
    return `${verdicts}\n\n${rates}`
  }
}
