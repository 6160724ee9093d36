/** What this machine can tell before it joins. */
import { homeFolder, runningTeams, stoppedNodes, type InviteInfo, type StoppedNode } from 'agent-reach/admin'
import { basename, dirname } from 'node:path'
import { counted } from '../common/words.ts'
import { describeNearExpiry } from '../config/invite.ts'
import { findingsOf, type Finding } from './findings.ts'

type Team = InviteInfo['team']

export function checkInvite(invite: InviteInfo | undefined, team: Team): Finding {
  const { ok, warn } = findingsOf('invite')
  if (!invite) return ok(`There is none, so this is the team ${team.name} of the home ${homeFolder()}.`)
  const reminder = describeNearExpiry(invite)
  const until = invite.expiresAt.toISOString().slice(0, 10)
  return reminder ? warn(reminder) : ok(`It is for "${invite.agent}" in the team ${team.name}, until ${until}.`)
}

/** For one who finds nobody: the nodes that were meant may be in another team. */
export async function checkOtherTeams(team: Team): Promise<Finding[]> {
  const others = (await runningTeams()).filter(({ id }) => id !== team.id)
  return others.map(({ id, name, nodes }) => {
    const advice = name ? `Join it with --team ${name} and no invite.` : 'Join it with the invite that they have.'
    const running = `${counted(nodes, 'node')} of the team ${name ?? id} ${nodes === 1 ? 'runs' : 'run'} on this machine`
    return findingsOf('team').fail(`This is the team ${team.name}, and ${running}. ${advice}`)
  })
}

function describeStopped({ dir, agent, unfinished, fault }: StoppedNode): Finding {
  const { warn, fail } = findingsOf('tasks')
  if (fault !== undefined) return fail(fault)
  if (basename(dirname(dir)) === 'commands') {
    const advice = 'They are retried only while a command follows them. `reach tasks` lists them.'
    return warn(
      `An earlier \`reach send\` left unfinished tasks in ${dir}, or canceled ones that may still run. ${advice}`
    )
  }
  const node = agent ? `A node of "${agent}"` : 'A node'
  return warn(`${node} has stopped with unfinished tasks that it ${unfinished.join(' and ')}. Start it on ${dir}.`)
}

export async function checkFolders(team: Team, dir: string | undefined): Promise<Finding[]> {
  return (await stoppedNodes(team.id, { dirs: dir === undefined ? [] : [dir] })).map(describeStopped)
}
