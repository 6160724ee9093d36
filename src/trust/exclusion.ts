/** An administrator's ways to shut an agent out, and to see who has been. */
import type { Confirmation } from '../observe/record-actions.ts'
import { libraryError, quote } from '../protocol/errors.ts'
import { checkShortName } from '../protocol/names.ts'
import { nearest } from '../protocol/nearest.ts'
import type { Bar } from '../protocol/ports.ts'
import type { InviteLimits } from '../protocol/principal.ts'
import type { Administrator } from './administrator.ts'
import { INVITE_ID } from './invites.ts'
import type { Issued } from './issued.ts'
import { AGENT_NAME, agentTag, REVOKED_AGENT, REVOKED_INVITE, SUSPENDED } from './membership-records.ts'
import type { RecordKind } from './team-record.ts'

export interface ExclusionOptions {
  /** The invites that this home has issued. Those of running nodes are known without it. */
  issued?: readonly Issued[]
  /** Takes a name or an id that nobody here knows, which is otherwise taken for a typing mistake. */
  force?: boolean
}

export interface Exclusion extends Confirmation {
  /** The running nodes that it shuts out. */
  instances: number
}

export interface InviteStatus {
  id: string
  agent: string
  roles: string[]
  limits: InviteLimits
  issuedAt: Date
  expiresAt: Date
  /** Which of the team's keys signed it, from 1. */
  key: number
  state: 'valid' | 'expired' | Bar
  /** The nodes that run with it now. */
  instances: number
}

const FORCE = 'If it was issued in another home and is not running now, add `force`.'

export function revokeAgent(admin: Administrator, agent: string, options: ExclusionOptions = {}): Promise<Exclusion> {
  return barAgent(admin, REVOKED_AGENT, agent, options)
}

export function suspendAgent(admin: Administrator, agent: string, options: ExclusionOptions = {}): Promise<Exclusion> {
  return barAgent(admin, SUSPENDED, agent, options)
}

export async function unsuspendAgent(admin: Administrator, agent: string): Promise<Confirmation> {
  checkShortName('agent', agent)
  const { records } = admin
  const tag = agentTag(records.team, agent)
  // One that has been lifted may be lifted again, to reach nodes that missed it.
  if (records.latest(SUSPENDED.kind, tag)) return admin.publish([admin.sign(SUSPENDED, tag, null)], { readmits: true })
  const suspended = [...records.list(SUSPENDED).keys()].flatMap((other) => records.get(AGENT_NAME, other) ?? [])
  const others = suspended.length > 0 ? `These are: ${suspended.toSorted().join(', ')}.` : 'No agent is.'
  throw libraryError('INVALID_OPTION', `"${agent}" is not suspended. ${others}`)
}

export async function revokeInviteById(
  admin: Administrator,
  id: string,
  { issued = [], force = false }: ExclusionOptions = {}
): Promise<Exclusion> {
  if (typeof id !== 'string' || !INVITE_ID.test(id)) {
    // Not quoted, since it may be the invite itself.
    throw libraryError('INVALID_OPTION', "An invite's id is 16 hexadecimal digits. `reach invites` lists them.")
  }
  const members = (await admin.members()).members.filter(({ invite }) => invite === id)
  const isKnown = members.length > 0 || issued.some(({ invite }) => invite === id)
  if (!isKnown && !force && !admin.records.latest(REVOKED_INVITE.kind, id)) {
    throw libraryError('INVALID_OPTION', `No invite ${id} is known here. \`reach invites\` lists them. ${FORCE}`)
  }
  const instances = members.filter(({ isRunning }) => isRunning).length
  return { ...(await admin.set(REVOKED_INVITE, id, true)), instances }
}

/** Those that this home has issued, and those of any other nodes that run now, by agent and then by age. */
export async function describeInvites(admin: Administrator, issued: readonly Issued[]): Promise<InviteStatus[]> {
  const running = (await admin.members()).members.filter(({ isRunning }) => isRunning)
  const instances = new Map<string, number>()
  for (const { invite } of running) instances.set(invite, (instances.get(invite) ?? 0) + 1)
  return [...new Map([...running, ...issued].map((each) => [each.invite, each])).values()]
    .toSorted((a, b) => (a.agent === b.agent ? a.serial - b.serial : a.agent < b.agent ? -1 : 1))
    .map((each) => ({
      id: each.invite,
      agent: each.agent,
      roles: [...each.roles],
      limits: each.limits ?? {},
      issuedAt: new Date(each.serial),
      expiresAt: new Date(each.expiresAt),
      key: each.lineage.length,
      state: admin.records.barOn(each) ?? (each.expiresAt > admin.date() ? 'valid' : 'expired'),
      instances: instances.get(each.invite) ?? 0
    }))
}

async function barAgent(
  admin: Administrator,
  kind: RecordKind<true>,
  agent: string,
  { issued = [], force = false }: ExclusionOptions
): Promise<Exclusion> {
  checkShortName('agent', agent)
  if (agent === admin.node.name) {
    throw libraryError('INVALID_OPTION', `"${agent}" is the name under which the team is administered, and must stay.`)
  }
  const tag = agentTag(admin.records.team, agent)
  const { members } = await admin.members()
  const invites = [...members, ...issued]
  const own = invites.filter((invite) => invite.agent === agent)
  if (own.length === 0 && !force && !admin.records.get(AGENT_NAME, tag)) {
    const [likely] = nearest(agent, new Set(invites.map((invite) => invite.agent)), 1, 2)
    const hint = likely ? ` Did you mean ${quote(likely)}?` : ''
    throw libraryError('INVALID_OPTION', `No invite of "${agent}" is known here.${hint} ${FORCE}`)
  }
  // Another home's date may be ahead of this one's.
  const latestSerial = own
    .filter(({ lineage }) => lineage.length === admin.records.lineage.length)
    .reduce((latest, { serial }) => Math.max(latest, serial), 0)
  const instances = members.filter((member) => member.agent === agent && member.isRunning).length
  const records = [admin.sign(AGENT_NAME, tag, agent), admin.sign(kind, tag, true, latestSerial)]
  return { ...(await admin.publish(records)), instances }
}
