import * as admin from 'agent-reach/admin'
import type { Exclusion, ForcibleOptions, InviteStatus } from 'agent-reach/admin'
import { report } from '../cli/confirmation.ts'
import { counted } from '../common/words.ts'
import { UsageError } from '../failure.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

type Options = ForcibleOptions & { json?: boolean }

const running = ({ instances }: Exclusion) => counted(instances, 'running instance')

export async function revoke(agent: string | undefined, { id, json, ...options }: Options & { id?: string }) {
  if ((agent === undefined) === (id === undefined)) {
    throw new UsageError('Name either an agent or one invite: reach revoke <agent>, or reach revoke --id <id>.')
  }
  const outcome = await (id === undefined ? admin.revoke(agent!, options) : admin.revokeInvite(id, options))
  report(json, `Revoked ${agent ?? `the invite ${id}`}, with ${running(outcome)}.`, outcome)
}

export async function suspend(agent: string, { json, ...options }: Options): Promise<void> {
  const outcome = await admin.suspend(agent, options)
  report(json, `Suspended ${agent}, with ${running(outcome)}.`, outcome)
}

export async function unsuspend(agent: string, { json, ...options }: Options): Promise<void> {
  report(json, `Ended the suspension of ${agent}.`, await admin.unsuspend(agent, options))
}

export async function rotate({ json, ...options }: Options): Promise<void> {
  const outcome = await admin.rotateKey(options)
  report(json, `Made key ${outcome.key} of the team.`, outcome)
  note(
    `Back up ${outcome.file} again, and copy it to any other home that administers the team.`,
    'Give each agent a new invite, and then end the old key with `reach key retire`.'
  )
}

export async function retire({ json, ...options }: Options): Promise<void> {
  const outcome = await admin.retireKeys(options)
  report(json, `Retired every key before key ${outcome.key}.`, outcome)
}

function describeRights({ roles, limits: { provide, call, instances, relayOnly } }: InviteStatus): string {
  const list = (right: string, names?: readonly string[]) =>
    names ? [`${right} ${names.join(', ') || 'nothing'}`] : []
  return [
    ...(roles.length > 0 ? list('role', roles) : []),
    ...(relayOnly ? ['relay only'] : [...list('provide', provide), ...list('call', call)]),
    ...(instances ? [`instances ${instances}`] : [])
  ].join('; ')
}

export async function invites({ json, ...options }: Options): Promise<void> {
  const all = await admin.listInvites(options)
  const dated = (invite: InviteStatus) => ({
    ...invite,
    issuedAt: invite.issuedAt.toISOString(),
    expiresAt: invite.expiresAt.toISOString()
  })
  if (json) return print(jsonLines(all.map(dated)))
  if (all.length === 0)
    return note('This home has issued no invite, and no node runs. `reach invite <agent>` issues one.')
  const day = (date: Date) => date.toISOString().slice(0, 10)
  const rows = all.map((invite) => {
    const { id, agent, state, instances, key, issuedAt, expiresAt } = invite
    return [id, agent, state, String(instances), String(key), day(issuedAt), day(expiresAt), describeRights(invite)]
  })
  print(formatTable([['ID', 'AGENT', 'STATE', 'RUNNING', 'KEY', 'ISSUED', 'EXPIRES', 'TERMS'], ...rows]))
}
