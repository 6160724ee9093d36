/** Making teams and invites, which takes only the home and no node. */
import { z } from 'zod'
import { Home } from './home.ts'
import { parseAddress } from '../net/addresses.ts'
import { addressList } from '../options.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError } from '../protocol/errors.ts'
import { DAY, defaults } from '../protocol/limits.ts'
import { checkShortName } from '../protocol/names.ts'
import type { InviteLimits } from '../protocol/principal.ts'
import { inviteLimitsSchema } from '../trust/invite-limits.ts'
import { parseInvite } from '../trust/invites.ts'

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
