/** An administered virtual team, and the moves of its policy. */
import { publishPolicy } from '../../dist/src/policy/signing.js'
import { startAdministeredTeam } from '../trust/team.js'

export * from '../tasks/team.js'

export function withPolicyMoves(team, admin, operator) {
  const ask = (machine, action, input, by = operator) => by.node.call(`reach.${action}`, input, { to: machine.node.id })
  return Object.assign(team, {
    ask,
    apply: (rules, more) => team.run(publishPolicy(admin, { rules, ...more })),
    audit: async (machine, query) => (await team.run(ask(machine, 'audit', { limit: 10_000, ...query }))).entries,
    async waiting(machine = team.worker) {
      await team.world.advance(500)
      return (await team.run(ask(machine, 'approvals.list'))).approvals
    }
  })
}

export async function startGovernedTeam(options) {
  const team = await startAdministeredTeam(options)
  return withPolicyMoves(team, team.admin, team.operator)
}
