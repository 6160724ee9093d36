/** A virtual team with an administrator. */
import { revokeAgent, revokeInviteById, suspendAgent, unsuspendAgent } from '../../dist/src/trust/exclusion.js'
import { startTeam } from '../tasks/team.js'

export async function startAdministeredTeam(options) {
  const team = await startTeam(options)
  team.operator = await team.start('operator', { roles: ['operator'] })
  team.admin = await team.world.administrator(team.operator)
  await team.world.advance(1000)
  const action = (act) => (subject, how) => team.run(act(team.admin, subject, how))
  const ask = (machine, name) => team.run(machine.node.call(name, undefined, { to: machine.node.id }))
  return Object.assign(team, {
    revoke: action(revokeAgent),
    revokeInvite: action(revokeInviteById),
    suspend: action(suspendAgent),
    unsuspend: action(unsuspendAgent),
    /** The other agents that a machine lists, one for each instance. */
    listedBy: async (machine) => (await ask(machine, 'reach.peers')).peers.map(({ agent }) => agent).toSorted()
  })
}

export const codesOf = ({ problems }) => [...new Set(problems.map(({ code }) => code))]
