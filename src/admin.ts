/** `agent-reach/admin`: teams and invites. It loads no network code. */
import { join } from 'node:path'
import { z } from 'zod'
import { idPrefixOf } from './delivery/tasks/task-record.ts'
import { Home } from './home/home.ts'
import { parseAddress } from './net/addresses.ts'
import { addressList } from './options.ts'
import { checkOptions } from './protocol/check-options.ts'
import { libraryError } from './protocol/errors.ts'
import { DAY, defaults } from './protocol/limits.ts'
import { checkShortName } from './protocol/names.ts'
import type { InviteLimits } from './protocol/principal.ts'
import { inviteLimitsSchema } from './trust/invite-limits.ts'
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
export type { PartnerInfo } from './observe/partner-actions.ts'
export type { Confirmation } from './observe/record-actions.ts'
export { OPERATOR_ROLE } from './protocol/principal.ts'

export interface TeamOptions {
  /** Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string
  /** The seeds that the team's nodes join through. Every invite carries them. */
  bootstrap?: string | readonly string[]
}

export interface TeamInfo {
  id: string
  name: string
  bootstrap: string[]
  /** Where the team's key is kept. */
  file: string
}

export interface InviteOptions extends InviteLimits {
  home?: string
  /** Defaults to the home's current team. */
  team?: string
  roles?: readonly string[]
  /** Defaults to a year. */
  expiresInMs?: number
  /** False keeps it out of `listInvites`, for one that never leaves the process. */
  listed?: boolean
  /** Seeds besides the team's own. */
  bootstrap?: string | readonly string[]
}

export interface InviteInfo {
  id: string
  team: { id: string; name: string }
  agent: string
  roles: string[]
  limits: InviteLimits
  expiresAt: Date
  bootstrap: string[]
}

const teamOptions = z.strictObject({ home: z.string().min(1).optional(), bootstrap: addressList })
const inviteOptions = teamOptions.extend({
  team: z.string().optional(),
  ...inviteLimitsSchema.unwrap().shape,
  listed: z.boolean().default(true),
  roles: z.array(z.string()).max(32).default([]),
  expiresInMs: z
    .number()
    .positive()
    .max(100 * 365 * DAY)
    .default(defaults.inviteLifeMs)
})

const parseSeeds = (addresses: string[]) => [...new Set(addresses.map((address) => parseAddress('bootstrap', address)))]

/** Makes a team in the home, which becomes its current one. */
export async function createTeam(name: string, options: TeamOptions = {}): Promise<TeamInfo> {
  const checked = checkOptions('createTeam', teamOptions, options)
  const { id, bootstrap, file } = await new Home(checked.home).createTeam(name, parseSeeds(checked.bootstrap))
  return { id, name, bootstrap, file }
}

/** Returns the invite, which is a secret. */
export async function createInvite(agent: string, options: InviteOptions = {}): Promise<string> {
  const checked = checkOptions('createInvite', inviteOptions, options)
  const { roles, expiresInMs, bootstrap, provide, call, instances, relayOnly } = checked
  checkShortName('agent', agent)
  for (const role of roles) checkShortName('role', role)
  if (relayOnly && (roles.length > 0 || provide?.length || call?.length)) {
    throw libraryError('INVALID_OPTION', 'A relay-only invite has no roles, and may provide and call nothing.')
  }
  const home = new Home(checked.home)
  const team = await home.team(checked.team)
  const seeds = parseSeeds([...team.bootstrap, ...bootstrap])
  const allowed = relayOnly ? { provide: [], call: [], instances, relayOnly } : { provide, call, instances }
  const limits = (allowed.provide ?? allowed.call ?? instances) !== undefined && { limits: allowed }
  const request = { agent, roles, expiresAt: Date.now() + expiresInMs, bootstrap: seeds, ...limits }
  return checked.listed ? home.issue(team, request) : team.invite(request)
}

/** What an invite says, without its secret. */
export function inspectInvite(invite: string): InviteInfo {
  const { terms, bootstrap } = parseInvite(invite)
  const { id, agent, roles, expiresAt, limits = {} } = terms
  return {
    id,
    team: { id: terms.team, name: terms.teamName },
    agent,
    roles,
    limits,
    expiresAt: new Date(expiresAt),
    bootstrap
  }
}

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
