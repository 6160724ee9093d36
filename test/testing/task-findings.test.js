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

  it('a question keeps its slot while its sender is away, and not once the task has been finished elsewhere', async () => {
    const asking = (node) => node.provide('consult', { idempotent: true }, (_, ctx) => ctx.ask('may I?'))
    const first = await net.add('first', asking)
    const sender = await net.add('sender')
    const task = await sender.send('consult')
    const { runs } = net.history
    await net.until(async () => (await task.status()).asks)
    await sender.crash()
    await net.sleep(30_000)
    await sender.restart()
    assert.deepEqual([runs.length, runs[0].end], [1, undefined])

    await net.add('second', asking)
    await first.crash()
    await net.until(() => runs.length === 2)
    await net.sleep(1000)
    await task.answer('yes')
    assert.equal(await task.result(), 'yes')
    await first.restart()
    await net.until(() => runs[2]?.end)
  })

  it('a call does not overtake a task of its affinity key while their sender closes', async () => {
    const started = []
    await net.add('worker', (node) => node.provide('step', (name) => started.push(name) && node.sleep(100)))
    const sender = await net.add('sender')
    await net.converged()
    for (const name of ['first', 'second']) await sender.send('step', name, { affinity: 'a' })
    await Promise.all([sender.call('step', 'third', { affinity: 'a' }), sender.stop()])
    assert.deepEqual(started, ['first', 'second', 'third'])
  })

  it('a task that has ended does not take its turn while that is being stored', async () => {
    await net.add('worker', (node) => node.provide('step', (ms) => node.sleep(ms)))
    const sender = await net.add('sender')
    await net.converged()
    const call = sender.call('step', 500, { affinity: 'a' })
    const late = await sender.send('step', 0, { affinity: 'a', timeoutMs: 100 })
    sender.fillDisk()
    await call
    await net.sleep(100)
    sender.freeDisk()
    await assert.rejects(net.until(late.result()), { code: 'DEADLINE', outcome: 'not-run' })
    await sender.call('step', 0, { affinity: 'a' })
  })

  it('a task does not wait for the slot that its own run holds at a provider that has come back', async () => {
    const worker = await net.add('worker', (node) =>
      node.provide('consult', { idempotent: true, concurrency: 1 }, (_, ctx) =>
        node.sleep(500).then(() => ctx.ask('?'))
      )
    )
    const sender = await net.add('sender')
    await net.converged()
    const onAsk = () => 'yes'
    const first = await sender.send('consult', 1, { onAsk })
    const second = await sender.send('consult', 2, { onAsk, attempts: 1 })
    await second.accepted()
    await worker.crash()
    await net.sleep(2000)
    await worker.restart()
    assert.deepEqual(await net.until(Promise.all([first.result(), second.result()])), ['yes', 'yes'])
  })

  it('a nested call that is canceled before it is routed does not deny what an earlier run did', async () => {
    const worker = await net.add('worker', (node) => {
      node.provide('charge', () => {})
      node.provide('plan', { idempotent: true }, async (_, ctx) => {
        const signal = new AbortController()
        const charging = ctx.call('charge', 5, { signal: signal.signal, delayMs: 10 })
        if (ctx.attempt === 1) return charging.then(() => assert.fail())
        signal.abort()
        return charging.catch(({ outcome }) => outcome)
      })
    })
    assert.equal(await worker.call('plan'), 'unknown')
  })
})
