/** A virtual team with an administrator. */
import { startTeam } from '../delivery/team.js'

export async function startAdministeredTeam(options) {
  const team = await startTeam(options)
  team.operator = await team.start('operator', { roles: ['operator'] })
  team.admin = await team.world.administrator(team.operator)
  await team.world.advance(1000)
  return team
}
