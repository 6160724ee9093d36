import { median } from 'simple-statistics'
import { atMost, figure, targetTable } from './format.js'

export const join = {
  async measure(lab, { rounds }) {
    await lab.pair('reach')
    const samples = []
    for (let round = 0; round < rounds; round++) {
      const newcomer = await lab.agent('reach')
      // A new name gets a new data folder: no key yet, and no catalog.
      const { connectMs, firstCallMs } = await newcomer.ask('connect', { name: `newcomer-${round}` })
      samples.push({ importMs: newcomer.importMs, createMs: connectMs, joinMs: connectMs + firstCallMs })
      await newcomer.stop()
    }
    const middle = (field) => median(samples.map((sample) => sample[field]))
    const joinMs = middle('joinMs')
    return {
      joinMs,
      createMs: middle('createMs'),
      importMs: middle('importMs'),
      rounds: samples,
      must: atMost(joinMs, 500, 'ms'),
      goal: atMost(joinMs, 200, 'ms')
    }
  },

  render: (result) =>
    `${targetTable('createNode to first result, median', `${figure(result.joinMs)} ms`, result)}\n\n` +
    `createNode took ${figure(result.createMs)} ms of that. The import before it took ${figure(result.importMs)} ms.`
}
