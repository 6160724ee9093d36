import { inspectInvite, OPERATOR_ROLE, type InviteInfo } from 'agent-reach/admin'
import { formatDuration, millisecondsOf } from '../common/durations.ts'
import { messageOf } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'
import { FaultsError } from './check.ts'
import type { Config } from './load.ts'

const RENEW_WITHIN_MS = millisecondsOf('14d')

export interface GivenInvite extends InviteInfo {
  text: string
}

/** The invite that the settings give, if it is sound and agrees with the rest of them. */
export async function readInvite({ settings, placeOf }: Config): Promise<GivenInvite | undefined> {
  const { inviteFile, name, team } = settings
  const text = inviteFile === undefined ? settings.invite : await readTextFile(inviteFile)
  if (text === undefined) return undefined
  const source = inviteFile ?? placeOf(['invite'])
  const fault = (place: string, message: string) => new FaultsError([`${place}: ${message}`])
  let invite: InviteInfo
  try {
    invite = inspectInvite(text)
  } catch (error) {
    throw fault(source, messageOf(error))
  }
  const { agent, expiresAt } = invite
  if (expiresAt.getTime() <= Date.now()) {
    const advice = `\`reach invite ${agent}\` prints a new one.`
    throw fault(source, `The invite of "${agent}" expired at ${expiresAt.toISOString()}. ${advice}`)
  }
  if (name !== undefined && name !== agent) {
    const advice = `Leave the name out, or get an invite with \`reach invite ${name}\`.`
    throw fault(placeOf(['name']), `The invite is for the agent "${agent}", not "${name}". ${advice}`)
  }
  if (team !== undefined && team !== invite.team.name) {
    const advice = 'Leave one of them out.'
    throw fault(placeOf(['team']), `The invite is for the team "${invite.team.name}", not "${team}". ${advice}`)
  }
  if (settings.mcp && invite.roles.includes(OPERATOR_ROLE)) {
    const advice = 'Give it an invite with no such role, as from `reach invite assistant`.'
    throw fault(source, `The invite of "${agent}" is an operator's, and a node that serves MCP may not be. ${advice}`)
  }
  return { ...invite, text: text.replaceAll(/\s/g, '') }
}

/** Nothing, unless it is time to renew. */
export function describeNearExpiry({ agent, expiresAt }: Pick<InviteInfo, 'agent' | 'expiresAt'>): string | undefined {
  const leftMs = expiresAt.getTime() - Date.now()
  if (leftMs > RENEW_WITHIN_MS) return undefined
  const when = leftMs > 0 ? `expires in ${formatDuration(leftMs)}` : 'has expired'
  return `The invite of "${agent}" ${when} (${expiresAt.toISOString()}). Renew it with \`reach invite ${agent}\`.`
}
