import assert from 'node:assert/strict'
import { createSimulation } from 'agent-reach/testing'

describe('what the random search found in tasks', () => {
  let net

  beforeEach(async () => (net = await createSimulation()))
  afterEach(() => net.close())

  for (const where of ['sender', 'replica']) {
    it(`a slow reader at the ${where} is told of a replay, and reads it from the first update`, async () => {
      let runs = 0
      await net.add('worker', (node) =>
        node.provide('write', async (_, ctx) => {
          const run = ++runs
          for (const index of [1, 2]) await ctx.progress(`${run}.${index}`).then(() => node.sleep(100))
          if (run === 1) throw new Error('once')
        })
      )
      const sender = await net.add('sender')
      await net.add('replica', { agent: 'sender' })
      await net.converged()
      const task = await sender.send('write')
      const read = []
      const onRestart = () => read.push('restart')
      for await (const update of net.node(where).task(task.id).updates({ onRestart })) {
        if (read.push(update) > 1) continue
        await assert.rejects(task.result(), { code: 'HANDLER_FAILED' })
        await (await sender.deadLetters.replay(task.id)).result()
      }
      assert.deepEqual(read, ['1.1', 'restart', '2.1', '2.2'])
    })
  }

  it('a reader is told when a provider restarts a task by itself, and the new run gives no update', async () => {
    let runs = 0
    const worker = await net.add('worker', (node) =>
      node.provide('write', { idempotent: true }, async (_, ctx) => {
        if (++runs === 1) await ctx.progress('draft').then(() => node.sleep(5000))
      })
    )
    const sender = await net.add('sender')
    const task = await sender.send('write')
    const read = []
    for await (const update of task.updates({ onRestart: () => read.push('restart') })) {
      read.push(update)
      await worker.restart()
    }
    assert.deepEqual(read, ['draft', 'restart'])
  })
})
