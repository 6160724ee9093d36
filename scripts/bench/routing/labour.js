import { setTimeout as sleep } from 'node:timers/promises'

/** A worker's handler, the same in every system. It times itself, since a timer takes a little longer than asked. */
export function labour({ workMs, isBroken }) {
  const record = { runs: 0, ended: 0, busyMs: 0 }
  async function work(input) {
    record.runs++
    if (isBroken) throw new Error('out of order')
    const start = performance.now()
    await sleep(workMs)
    record.busyMs += performance.now() - start
    record.ended++
    return input
  }
  return { work, record: () => record }
}
