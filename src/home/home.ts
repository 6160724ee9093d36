/** A home holds the keys of the teams made on this machine, and the data of the nodes that run here. */
import { readdir } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { z } from 'zod'
import { libraryError, messageOf, ReachError } from '../protocol/errors.ts'
import { checkShortName, SHORT_NAME } from '../protocol/names.ts'
import { systemRandom } from '../system.ts'
import { issueInvite, teamIdOf, type InviteRequest } from '../trust/invites.ts'
import { SEED_BYTES, SigningKey } from '../trust/keys.ts'
import type { TeamKey } from '../trust/team-key.ts'
import { readIfPresent, writePrivateFile } from './files.ts'
import { RecordFiles } from './record-files.ts'

const PERSONAL_TEAM = 'personal'
const TEAM_FILE_VERSION = 1

const teamFileSchema = z.object({
  version: z.literal(TEAM_FILE_VERSION),
  name: z.string().regex(SHORT_NAME),
  seed: z.string().regex(/^[0-9a-f]{64}$/),
  bootstrap: z.array(z.string())
})

export interface HeldTeam {
  id: string
  name: string
  bootstrap: string[]
  file: string
  key: TeamKey
  invite(request: Omit<InviteRequest, 'teamName'>): string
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

  /** The named team, or else the current one. The personal team is made on first use. */
  team(named?: string): Promise<HeldTeam> {
    return this.explainingFaults(async () => {
      const name = named ?? ((await readIfPresent(join(this.path, 'current')))?.trim() || PERSONAL_TEAM)
      checkShortName('team', name)
      const held = await this.readTeam(name)
      if (held) return held
      if (name === PERSONAL_TEAM) {
        // If another process makes it first, both use that one.
        await this.writeTeam(name, [])
        return this.team(name)
      }
      const files = await readdir(join(this.path, 'teams')).catch(() => [])
      const known = files.filter((file) => file.endsWith('.json')).map((file) => file.slice(0, -'.json'.length))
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
    const seed = Buffer.from(systemRandom.bytes(SEED_BYTES)).toString('hex')
    const text = `${JSON.stringify({ version: TEAM_FILE_VERSION, name, seed, bootstrap }, null, 2)}\n`
    return writePrivateFile(this.teamFile(name), text, { replace: false })
  }

  private async readTeam(wanted: string): Promise<HeldTeam | undefined> {
    const file = this.teamFile(wanted)
    const text = await readIfPresent(file)
    if (text === undefined) return undefined
    const { name, seed, bootstrap } = parseTeamFile(file, text)
    const key = new SigningKey(Buffer.from(seed, 'hex'))
    return {
      id: teamIdOf(key.publicKey),
      name,
      bootstrap,
      file,
      key,
      invite: (request) => issueInvite(key, { teamName: name, serial: Date.now(), ...request }, systemRandom)
    }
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

/** The parser's own message is withheld, since it would quote the key. */
function parseTeamFile(file: string, text: string): z.infer<typeof teamFileSchema> {
  let fault = 'it is not valid JSON'
  try {
    const parsed = teamFileSchema.safeParse(JSON.parse(text))
    if (parsed.success) return parsed.data
    fault = `its "${String(parsed.error.issues[0]?.path[0] ?? 'content')}" is not what this version writes`
  } catch {
    // The fault stands as first set.
  }
  throw libraryError(
    'STORE_DAMAGED',
    `Cannot read the team file ${file}: ${fault}. Mend it or restore it from a backup.`
  )
}
