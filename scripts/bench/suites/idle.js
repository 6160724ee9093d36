import { setTimeout as sleep } from 'node:timers/promises'
import { atMost, figure, MB, targetTable } from './format.js'

const QUIET_SECONDS = 5

export const idle = {
  async measure(lab) {
    const { server, client } = await lab.pair('reach')
    await sleep(QUIET_SECONDS * 1000)
    const [serverMB, clientMB] = await Promise.all(
      [server, client].map(async (agent) => (await agent.ask('memory')).rss / MB)
    )
    const larger = Math.max(serverMB, clientMB)
    return { serverMB, clientMB, must: atMost(larger, 150, 'MB'), goal: atMost(larger, 100, 'MB') }
  },

  render: (result) =>
    targetTable(
      `RSS after ${QUIET_SECONDS} s idle, no forced GC`,
      `server ${figure(result.serverMB)} MB, client ${figure(result.clientMB)} MB`,
      result
    )
}
