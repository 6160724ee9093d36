/** A home holds the keys of the teams made on this machine, and the data of the nodes that run here. */
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { libraryError, messageOf, ReachError } from '../protocol/errors.ts'
import { checkShortName } from '../protocol/names.ts'
import { systemRandom } from '../system.ts'
import { issueInvite, parseInvite, type InviteRequest } from '../trust/invites.ts'
import { SEED_BYTES } from '../trust/keys.ts'
import { agentTag, REVOKED_AGENT } from '../trust/membership-records.ts'
import { lineageOf, pedigreeOf, teamIdOf, type TeamKey } from '../trust/team-key.ts'
import { readTeamRecord } from '../trust/team-record.ts'
import { namesIn, readIfPresent, writePrivateFile } from './files.ts'
import { InviteLedger } from './invite-ledger.ts'
import { RecordFiles } from './record-files.ts'
import { parseTeamFile, teamFileText } from './team-file.ts'

const PERSONAL_TEAM = 'personal'

export interface HeldTeam {
  id: string
  name: string
  bootstrap: string[]
  file: string
  key: TeamKey
  invite(request: Omit<InviteRequest, 'teamName' | 'serial'>): Promise<string>
}

export class Home {
  readonly path: string

  constructor(path?: string) {
    this.path = resolve(path ?? (process.env.REACH_HOME || join(homedir(), '.reach')))
  }

  /** Where a team's nodes keep their data and address files. */
  nodesFolder(teamId: string): string {
    return join(this.path, 'nodes', teamId)
  }

  records(teamId: string): RecordFiles {
    return new RecordFiles(join(this.path, 'records', teamId))
  }

  invites(teamId: string): InviteLedger {
    return new InviteLedger(join(this.path, 'invites', teamId))
  }

  /** Issues an invite, and lists it among those of this home. */
  issue(team: HeldTeam, request: Parameters<HeldTeam['invite']>[0]): Promise<string> {
    return this.explainingFaults(async () => {
      const invite = await team.invite(request)
      await this.invites(team.id).add(parseInvite(invite).terms)
      return invite
    })
  }

  async replaceKey({ file, name, bootstrap }: HeldTeam, seed: Uint8Array, key: TeamKey): Promise<void> {
    const text = teamFileText(name, seed, bootstrap, key)
    await this.explainingFaults(() => writePrivateFile(file, text, { replace: true }))
  }

  /** The teams whose keys it holds. */
  async teamNames(): Promise<string[]> {
    const files = await namesIn(join(this.path, 'teams'))
    return files.filter((file) => file.endsWith('.json')).map((file) => file.slice(0, -'.json'.length))
  }

  /** The named team, or else the current one. The personal team is made on first use. */
  team(named?: string, { mayMake = true } = {}): Promise<HeldTeam> {
    return this.explainingFaults(async () => {
      const name = named ?? ((await readIfPresent(join(this.path, 'current')))?.trim() || PERSONAL_TEAM)
      checkShortName('team', name)
      const held = await this.readTeam(name)
      if (held) return held
      if (name === PERSONAL_TEAM) {
        if (!mayMake)
          throw libraryError(
            'INVALID_OPTION',
            `This needs a team's key, and ${this.path} has no current team. Do it where \`reach init\` was run, or set REACH_HOME.`
          )
        // If another process makes it first, both use that one.
        await this.writeTeam(name, [])
        return this.team(name)
      }
      const known = await this.teamNames()
      throw libraryError(
        'INVALID_OPTION',
        `${this.path} holds no team "${name}"${known.length > 0 ? `, only ${known.join(', ')}` : ''}. ` +
          `Make it with \`reach init ${name}\`, or join it with an invite.`
      )
    })
  }

  /** Makes a team, and makes it the current one. */
  createTeam(name: string, bootstrap: string[]): Promise<HeldTeam> {
    return this.explainingFaults(async () => {
      checkShortName('team', name)
      if (!(await this.writeTeam(name, bootstrap))) {
        throw libraryError(
          'INVALID_OPTION',
          `The team "${name}" exists already, in ${this.teamFile(name)}, and its key is never replaced. ` +
            `Use it with \`--team ${name}\`, or choose another name.`
        )
      }
      await writePrivateFile(join(this.path, 'current'), `${name}\n`, { replace: true })
      return this.team(name)
    })
  }

  private teamFile(name: string): string {
    return join(this.path, 'teams', `${name}.json`)
  }

  private writeTeam(name: string, bootstrap: string[]): Promise<boolean> {
    const text = teamFileText(name, systemRandom.bytes(SEED_BYTES), bootstrap)
    return writePrivateFile(this.teamFile(name), text, { replace: false })
  }

  private async readTeam(wanted: string): Promise<HeldTeam | undefined> {
    const file = this.teamFile(wanted)
    const text = await readIfPresent(file)
    if (text === undefined) return undefined
    const { name, key, bootstrap } = parseTeamFile(file, text)
    const id = teamIdOf(pedigreeOf(key).teamKey)
    const invite: HeldTeam['invite'] = async (request) =>
      issueInvite(key, { ...request, teamName: name, serial: await this.nextSerial(key, request.agent) }, systemRandom)
    return { id, name, bootstrap, file, key, invite }
  }

  /** The date, unless the name was revoked by a home whose date is ahead. */
  private async nextSerial(key: TeamKey, agent: string): Promise<number> {
    const lineage = lineageOf(pedigreeOf(key))
    const team = lineage[0]!
    const revocations = await this.records(team).read({ kind: REVOKED_AGENT.kind, name: agentTag(team, agent) })
    const ofThisKey = revocations
      .flatMap((bytes) => readTeamRecord(bytes) ?? [])
      .filter((record) => record.lineage.length === lineage.length)
    return Math.max(Date.now(), ...ofThisKey.map(({ version }) => version + 1))
  }

  private async explainingFaults<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work()
    } catch (cause) {
      if (cause instanceof ReachError) throw cause
      const advice = 'Set REACH_HOME to a folder that this user can write to.'
      throw libraryError('STORE_FAILED', `Cannot use the home ${this.path}: ${messageOf(cause)}. ${advice}`, { cause })
    }
  }
}
