/** What the holder of a team's key can do to its members, from a home. */
import { z } from 'zod'
import type { Confirmation } from '../observe/record-actions.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { systemRandom } from '../system.ts'
import type { Administrator } from '../trust/administrator.ts'
import { describeInvites, revokeAgent, revokeInviteById, suspendAgent, unsuspendAgent } from '../trust/exclusion.ts'
import type { Exclusion, InviteStatus } from '../trust/exclusion.ts'
import { SEED_BYTES } from '../trust/keys.ts'
import { retireOldKeys, rotateTeamKey, type KeyChange } from '../trust/rotation.ts'
import { administer, administerSchema, type AdministerOptions, type Administration } from './administer.ts'

export interface ForcibleOptions extends AdministerOptions {
  /** Goes ahead where the action would otherwise stop, to prevent a likely mistake. */
  force?: boolean
}

const forcibleSchema = administerSchema.extend({ force: z.boolean().default(false) })

async function forcibly<Result>(
  action: string,
  options: ForcibleOptions,
  work: (admin: Administrator, force: boolean, where: Administration) => Promise<Result>
): Promise<Result> {
  const { force, ...rest } = checkOptions(action, forcibleSchema, options)
  return administer(rest, (admin, where) => work(admin, force, where))
}

function excluding(action: string, exclude: typeof revokeAgent) {
  return (subject: string, options: ForcibleOptions = {}): Promise<Exclusion> =>
    forcibly(action, options, async (admin, force, { home, team }) =>
      exclude(admin, subject, { force, issued: await home.invites(team.id).read() })
    )
}

/** Revokes every invite that the agent has been given so far. Its name can be invited again. */
export const revoke = excluding('revoke', revokeAgent)

/** Revokes one invite, by its id. */
export const revokeInvite = excluding('revokeInvite', revokeInviteById)

/** Shuts the agent out, whatever its invite, until `unsuspend`. */
export const suspend = excluding('suspend', suspendAgent)

export function unsuspend(agent: string, options: AdministerOptions = {}): Promise<Confirmation> {
  return administer(options, (admin) => unsuspendAgent(admin, agent))
}

/** The invites that this home has issued, and those of any other nodes that run now. */
export function listInvites(options: AdministerOptions = {}): Promise<InviteStatus[]> {
  return administer(options, async (admin, { home, team }) =>
    describeInvites(admin, await home.invites(team.id).read())
  )
}

/** Gives the team a new key, which replaces the old one in its file. The old key's invites work until it is retired. */
export function rotateKey(options: ForcibleOptions = {}): Promise<KeyChange & { file: string }> {
  return forcibly('rotateKey', options, async (admin, force, { home, team }) => {
    const seed = systemRandom.bytes(SEED_BYTES)
    const change = await rotateTeamKey(admin, { seed, force, save: (key) => home.replaceKey(team, seed, key) })
    return { ...change, file: team.file }
  })
}

/** Ends the invites of every key but the newest, and their power to sign anything. */
export function retireKeys(options: ForcibleOptions = {}): Promise<KeyChange> {
  return forcibly('retireKeys', options, (admin, force) => retireOldKeys(admin, { force }))
}
