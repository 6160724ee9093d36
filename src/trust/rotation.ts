/** Replacing a team's key in two steps, between which the invites of both keys work. */
import type { Confirmation } from '../observe/record-actions.ts'
import { libraryError, listUpTo } from '../protocol/errors.ts'
import { limits } from '../protocol/limits.ts'
import type { Administrator } from './administrator.ts'
import { AGENT_NAME, CURRENT_KEY, REVOKED_AGENT, REVOKED_INVITE, TEAM_KEY } from './membership-records.ts'
import { lineageOf, nextTeamKey, pedigreeOf, type TeamKey } from './team-key.ts'
import { signTeamRecord, type TeamRecord } from './team-record.ts'

const NAMES_SHOWN = 5
/** A key's revocations speak only of the invites that it could revoke, and are needed for just as long as those. */
const STAY_WITH_THEIR_KEY = [TEAM_KEY, REVOKED_AGENT, REVOKED_INVITE].map(({ kind }) => kind)

export interface KeyChange extends Confirmation {
  /** The team's newest key, counted from 1. */
  key: number
}

export interface Rotation {
  seed: Uint8Array
  /** Must have put the key on disk when it resolves. Nothing is signed with it before. */
  save: (key: TeamKey) => Promise<void>
  force?: boolean
}

const some = (names: string[]) => listUpTo(NAMES_SHOWN, [...new Set(names)].toSorted())

const outlivesKey = ({ kind }: TeamRecord) => !STAY_WITH_THEIR_KEY.includes(kind)

function cutOff(risk: string) {
  const advice = 'Check the bootstrap address, or add `force` if the whole team is down.'
  return libraryError('UNREACHABLE', `No member of the team could be reached, so ${risk}. ${advice}`)
}

/** The new key signs again all that the old one has said, so that it stands when the old one is retired. */
export async function rotateTeamKey(admin: Administrator, { seed, save, force = false }: Rotation): Promise<KeyChange> {
  const { records } = admin
  admin.checkKeyIsNewest()
  if (records.lineage.length > limits.keyRotations) {
    throw libraryError('TOO_LARGE', `A team's key can be rotated ${limits.keyRotations} times. Make a new team.`)
  }
  if ((await admin.members()).isCutOff && !force) throw cutOff('another home may have rotated its key already')
  const key = nextTeamKey(admin.key, seed)
  await save(key)
  admin.key = key
  const carried = records
    .current()
    .filter(outlivesKey)
    .map((record) => signTeamRecord(key, record))
  const announcement = admin.sign(TEAM_KEY, CURRENT_KEY, { retired: records.retired })
  return { ...(await admin.publish([announcement, ...carried])), key: announcement.lineage.length }
}

/** Retires every key but the newest. */
export async function retireOldKeys(admin: Administrator, { force = false } = {}): Promise<KeyChange> {
  const key = lineageOf(pedigreeOf(admin.key)).length
  admin.checkKeyIsNewest()
  if (key === 1) throw libraryError('INVALID_OPTION', 'The team has only one key. Begin with `reach key rotate`.')
  const isOld = ({ lineage }: { lineage: readonly string[] }) => lineage.length < key
  const { members, isCutOff } = await admin.members()
  const behind = members.filter((member) => member.isRunning && isOld(member)).map(({ agent }) => agent)
  // Signed since the rotation, by a home that had not heard of it, or by a thief.
  const strays = admin.records
    .all()
    .filter((record) => outlivesKey(record) && isOld(record) && record.body !== null && record.kind !== AGENT_NAME.kind)
  if (!force) {
    if (isCutOff) throw cutOff('it is not known who still needs an old key')
    if (behind.length > 0) {
      const advice = 'Give each a new one from `reach invite`, or add `force` to shut them out.'
      throw libraryError('DENIED', `These agents still run with an invite of an old key: ${some(behind)}. ${advice}`)
    }
    if (strays.length > 0) {
      const names = some(strays.map(({ kind, name }) => `${kind} ${admin.records.get(AGENT_NAME, name) ?? name}`))
      const advice = 'Make those changes again with the new key, or add `force` to undo them.'
      throw libraryError('DENIED', `These were signed with an old key, and not with the new: ${names}. ${advice}`)
    }
  }
  const undone = strays.map((record) => signTeamRecord(admin.key, { ...record, body: null }))
  return { ...(await admin.publish([admin.sign(TEAM_KEY, CURRENT_KEY, { retired: key - 1 }), ...undone])), key }
}
