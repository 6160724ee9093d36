/** `agent-reach/admin`: teams and invites. It loads no network code. */
import { join } from 'node:path'
import { idPrefixOf } from './delivery/tasks/task-record.ts'
import { Home } from './home/home.ts'
import { parseInvite } from './trust/invites.ts'

export type { Unprovided } from './home/unprovided.ts'
export { writePrivateFile } from './home/files.ts'
export type { RunningTeam, StoppedNode } from './home/survey.ts'
export { isLoopback, parseAddress } from './net/addresses.ts'
export { nodeOptionsSchema } from './options.ts'
export { checkShortName } from './protocol/names.ts'
export { ReachError } from './protocol/errors.ts'
export { administer, type AdministerOptions, type Administration } from './home/administer.ts'
export {
  listInvites,
  retireKeys,
  revoke,
  revokeInvite,
  rotateKey,
  suspend,
  unsuspend,
  type ForcibleOptions
} from './home/team-actions.ts'
export type { Exclusion, InviteStatus } from './trust/exclusion.ts'
export type { KeyChange } from './trust/rotation.ts'
export * from './home/federate.ts'
export * from './home/policy.ts'
export * from './home/teams.ts'
export type { PartnerInfo } from './observe/partner-actions.ts'
export type { Confirmation } from './observe/record-actions.ts'
export { OPERATOR_ROLE } from './protocol/principal.ts'

/** The home's path. */
export function homeFolder({ home }: { home?: string | undefined } = {}): string {
  return new Home(home).path
}

/** Where a home keeps the data folders of an invite's agent. */
export function agentFolder(invite: string, { home }: { home?: string } = {}): string {
  const { team, agent } = parseInvite(invite).terms
  return join(new Home(home).nodesFolder(team), agent)
}

/** A store like a node's, for what a program keeps beside it. Give it a folder of its own. */
export async function openStore(folder: string) {
  const [{ openLevelStore }, { Journal }] = await Promise.all([
    import('./store/level-store.ts'),
    import('./protocol/journal.ts')
  ])
  // Writers share each sync.
  return new Journal(await openLevelStore(folder))
}

/** The teams that have nodes running from a home. */
export async function runningTeams({ home }: { home?: string } = {}) {
  return (await import('./home/survey.ts')).runningTeamsOf(new Home(home))
}

/** A team's data folders, in the home and among `dirs`, that no node has open and that hold unfinished tasks. */
export async function stoppedNodes(teamId: string, { home, dirs = [] }: { home?: string; dirs?: string[] } = {}) {
  return (await import('./home/survey.ts')).stoppedNodesOf(new Home(home), teamId, dirs)
}

/** Whether a task was sent by the node with this peer ID, and so is kept in that node's data folder. */
export function isTaskOf(peer: string, task: string): boolean {
  return task.startsWith(idPrefixOf(peer))
}
