import { readFile } from 'node:fs/promises'
import type { NodeOptions } from '../api.ts'
import { libraryError, messageOf } from '../protocol/errors.ts'
import { DAY } from '../protocol/limits.ts'
import { checkShortName } from '../protocol/names.ts'
import { checkNotExpired, parseInvite, type Invite } from '../trust/invites.ts'
import type { Home } from './home.ts'

/** The team's key is on this very disk, so an early expiry would protect nothing and would stop a long run. */
const OWN_INVITE_LIFE_MS = 100 * 365 * DAY

export function isGivenInvite({ invite }: Pick<NodeOptions, 'invite'>): boolean {
  return (invite ?? process.env.REACH_INVITE ?? process.env.REACH_INVITE_FILE) !== undefined
}

async function inviteInEnvironment(): Promise<{ text: string | undefined; source: string }> {
  const { REACH_INVITE: text, REACH_INVITE_FILE: file } = process.env
  if (file === undefined) return { text, source: 'The invite in REACH_INVITE' }
  if (text !== undefined)
    throw libraryError('INVALID_INVITE', 'REACH_INVITE and REACH_INVITE_FILE are both set. Keep one of them.')
  try {
    return { text: await readFile(file, 'utf8'), source: `The invite in ${file}` }
  } catch (cause) {
    throw libraryError('INVALID_INVITE', `Cannot read REACH_INVITE_FILE: ${messageOf(cause)}.`, { cause })
  }
}

/** The invite that was given, or else one from the home's team. */
export async function resolveInvite(
  options: Pick<NodeOptions, 'name' | 'invite' | 'team'>,
  home: Home
): Promise<Invite> {
  const { name, team, invite: given } = options
  const { text, source } = given === undefined ? await inviteInEnvironment() : { text: given, source: 'The invite' }
  if (text === undefined) {
    if (name === undefined) {
      throw libraryError(
        'INVALID_OPTION',
        "createNode needs a `name` or an `invite`, as in createNode({ name: 'billing' })."
      )
    }
    checkShortName('agent', name)
    const held = await home.team(team)
    const expiresAt = Date.now() + OWN_INVITE_LIFE_MS
    return parseInvite(await held.invite({ agent: name, roles: [], expiresAt, bootstrap: held.bootstrap }))
  }
  const invite = parseInvite(text)
  checkNotExpired(invite, Date.now())
  const { agent, teamName } = invite.terms
  if (name !== undefined && name !== agent) {
    checkShortName('agent', name)
    const advice = `Leave the name out, or get an invite with \`reach invite ${name}\`.`
    throw libraryError('INVALID_INVITE', `${source} is for the agent "${agent}", not "${name}". ${advice}`)
  }
  if (team !== undefined && team !== teamName) {
    checkShortName('team', team)
    throw libraryError('WRONG_TEAM', `${source} is for the team "${teamName}", not "${team}". Leave one of them out.`)
  }
  return invite
}
