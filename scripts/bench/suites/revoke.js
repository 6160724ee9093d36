import { median, sum } from 'simple-statistics'
import { Fleet } from '../../scale/fleet.js'
import { atMost, figure, table, verdict } from './format.js'

const NODES = 100
const PROCESSES = 2

/** A new node joins, learns the team's records, signs, and asks every node to confirm, as `reach revoke` does. */
async function revokeOne(fleet, round) {
  const victim = fleet.members.at(-1)
  const others = fleet.members.length - 1
  const name = `admin-${round}`
  const { worker, address } = fleet.members[0]
  await fleet.askAll('introduce', name, await worker.ask('prepare', name, address, ['operator']))
  const { startedAt, joinedAt, endedAt, confirmed } = await worker.ask('revoke', name, victim.name)
  const times = (await fleet.askAll('barredAt', victim.id)).flat()
  const { calls, failed } = await victim.ask('load', fleet.members[0].provided[0], {
    perSecond: 50,
    durationMs: 100,
    farIds: []
  })
  if (times.length < others || failed < calls) {
    throw new Error(`Of ${others} nodes, ${times.length} shut it out. Of its ${calls} calls, ${failed} failed.`)
  }
  await fleet.halt(victim, 'crash')
  return {
    joinMs: joinedAt - startedAt,
    inForceMs: Math.max(...times) - startedAt,
    confirmedMs: endedAt - startedAt,
    unconfirmed: others - confirmed
  }
}

export const revoke = {
  async measure(_lab, { rounds }) {
    const samples = []
    await Fleet.use({ processes: PROCESSES }, async (fleet) => {
      // One for each round to revoke, so that the last still leaves them all.
      await fleet.growTo(NODES + rounds)
      if ((await fleet.agreeSince(Date.now())) === Infinity) throw new Error('The fleet did not converge.')
      for (let round = 0; round < rounds; round++) samples.push(await revokeOne(fleet, round))
    })
    const slowestMs = Math.max(...samples.map(({ inForceMs }) => inForceMs))
    const unconfirmed = sum(samples.map((sample) => sample.unconfirmed))
    const allConfirm = { text: `none unconfirmed (${unconfirmed} were)`, met: unconfirmed === 0 }
    return { nodes: NODES, rounds: samples, slowestMs, must: atMost(slowestMs, 3000, 'ms'), allConfirm }
  },

  render({ nodes, rounds, must, allConfirm }) {
    const row = (what, field, target) => {
      const values = rounds.map((round) => round[field])
      return [what, `${figure(median(values))} ms`, `${figure(Math.max(...values))} ms`, target]
    }
    return table(
      ["from the administrator's start until", 'median', 'slowest', 'must reach'],
      [
        row('it has joined', 'joinMs'),
        row(`the revocation is in force on all of ${nodes} nodes`, 'inForceMs', verdict(must)),
        row('each has confirmed that it is on disk', 'confirmedMs', verdict(allConfirm))
      ]
    )
  }
}
