import { setTimeout as sleep } from 'node:timers/promises'
import { sum } from 'simple-statistics'
import { smallLoad } from './echo.js'
import { figure, targetTable } from './format.js'

// The handler takes a while, so that the worker dies with calls in hand.
const WORK_MS = 5
const load = { ...smallLoad, operation: 'work' }

export const failover = {
  async measure(lab) {
    const workers = []
    for (let i = 0; i < 3; i++) {
      workers.push(await lab.agent('reach'))
      await workers[i].ask('serve', { name: 'worker', workMs: WORK_MS })
    }
    const client = await lab.agent('reach')
    await client.ask('connect')
    await client.ask('drive', { ...load, seconds: 2 }) // the first dials are no part of the stall

    // The busiest one dies: losing a worker that gets no calls would prove nothing.
    async function crashBusiest() {
      const served = () => Promise.all(workers.map((worker) => worker.ask('inspect', { what: 'served' })))
      const before = await served()
      await sleep(1000)
      const shares = (await served()).map((count, i) => count - before[i])
      workers[shares.indexOf(Math.max(...shares))].crash()
      return shares
    }

    const [{ calls, failures, max }, shares] = await Promise.all([
      client.ask('drive', { ...load, seconds: 4, countFailures: true }),
      crashBusiest()
    ])
    const failed = sum(Object.values(failures))
    const target = { text: 'none failed, no stall over 1 s', met: failed === 0 && max <= 1000 }
    return { calls, failed, failures, stallMs: max, shares, must: target, goal: target }
  },

  render(result) {
    const { calls, failed, failures, stallMs, shares } = result
    const measured = `${figure(failed)} of ${figure(calls)} failed, longest stall ${figure(stallMs)} ms`
    return (
      `${targetTable('SIGKILL one of three workers', measured, result)}\n\n` +
      `Calls per worker in the second before: ${shares.map(figure).join(' / ')}.` +
      (failed > 0 ? ` Failures: ${JSON.stringify(failures)}` : '')
    )
  }
}
