/** A short stay in a team whose key this home holds, to change its records. */
import { z } from 'zod'
import { addressList } from '../options.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError, ReachError } from '../protocol/errors.ts'
import { DAY } from '../protocol/limits.ts'
import { OPERATOR_ROLE } from '../protocol/principal.ts'
import { Administrator } from '../trust/administrator.ts'
import { Home, type HeldTeam } from './home.ts'

const ADMIN_AGENT = 'reach-admin'

export interface AdministerOptions {
  /** Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string
  /** Defaults to the home's current team. */
  team?: string
  /** Members to join through, besides the team's seeds. */
  bootstrap?: string | readonly string[]
}

export interface Administration {
  home: Home
  team: HeldTeam
}

export const administerSchema = z.strictObject({
  home: z.string().min(1).optional(),
  team: z.string().optional(),
  bootstrap: addressList
})

/**
 * Joins as an operator, learns the team's records, does `work` and leaves. What is signed is kept in the home first.
 * With no node up nobody confirms it, and the next node or command that starts in this home brings it to the team.
 */
export async function administer<Result>(
  options: AdministerOptions,
  work: (administrator: Administrator, where: Administration) => Result | Promise<Result>
): Promise<Result> {
  const checked = checkOptions('An action on the team', administerSchema, options)
  const home = new Home(checked.home)
  const team = await home.team(checked.team, { mayMake: false })
  const { bootstrap } = team
  const invite = await team.invite({
    agent: ADMIN_AGENT,
    roles: [OPERATOR_ROLE],
    expiresAt: Date.now() + DAY,
    bootstrap
  })
  const { createNode } = await import('../create-node.ts')
  const node = await createNode({ invite, home: home.path, bootstrap: checked.bootstrap }).catch((cause: unknown) => {
    if (!(cause instanceof ReachError && cause.code === 'REVOKED')) throw cause
    const advice = "Copy the team's file from the home where the key was rotated."
    throw libraryError('DENIED', `The team no longer takes the key in ${team.file}. ${advice}`, { cause })
  })
  try {
    const files = home.records(team.id)
    const keep = files.keep.bind(files)
    const administrator = await Administrator.through(node, { key: team.key, date: Date.now, keep })
    await keep(administrator.records.all())
    return await work(administrator, { home, team })
  } finally {
    await node.close()
  }
}
