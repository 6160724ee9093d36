/** The file that holds a team's key. */
import { z } from 'zod'
import { pack, unpack } from '../protocol/codec.ts'
import { libraryError } from '../protocol/errors.ts'
import { SHORT_NAME } from '../protocol/names.ts'
import { SigningKey } from '../trust/keys.ts'
import { openSeal, pedigreeOf, pedigreeSchema, seal, type TeamKey } from '../trust/team-key.ts'

const TEAM_FILE_VERSION = 1

const teamFileSchema = z.object({
  version: z.literal(TEAM_FILE_VERSION),
  name: z.string().regex(SHORT_NAME),
  seed: z.string().regex(/^[0-9a-f]{64}$/),
  bootstrap: z.array(z.string()),
  /** Once the key has been rotated: how it descends from the team's first. */
  pedigree: z.base64url().optional()
})

export function teamFileText(name: string, seed: Uint8Array, bootstrap: string[], rotated?: TeamKey): string {
  const pedigree = rotated && pack(pedigreeOf(rotated)).toString('base64url')
  const content = { version: TEAM_FILE_VERSION, name, seed: Buffer.from(seed).toString('hex'), bootstrap, pedigree }
  return `${JSON.stringify(content, null, 2)}\n`
}

/** Throws unless the pedigree leads to this very key. */
function keyIn({ seed, pedigree }: z.infer<typeof teamFileSchema>): TeamKey {
  const key = new SigningKey(Buffer.from(seed, 'hex'))
  if (pedigree === undefined) return key
  const rotated = Object.assign(key, { pedigree: pedigreeSchema.parse(unpack(Buffer.from(pedigree, 'base64url'))) })
  openSeal(seal(rotated, 'successor', key.publicKey), 'successor', key.publicKey)
  return rotated
}

/** The parser's own message is withheld, since it would quote the key. */
export function parseTeamFile(file: string, text: string): { name: string; key: TeamKey; bootstrap: string[] } {
  let fault = 'it is not valid JSON'
  try {
    const parsed = teamFileSchema.safeParse(JSON.parse(text))
    fault = 'its "pedigree" does not lead to its key'
    if (parsed.success) return { ...parsed.data, key: keyIn(parsed.data) }
    fault = `its "${String(parsed.error.issues[0]?.path[0] ?? 'content')}" is not what this version writes`
  } catch {
    // The fault stands as last set.
  }
  throw libraryError(
    'STORE_DAMAGED',
    `Cannot read the team file ${file}: ${fault}. Mend it or restore it from a backup.`
  )
}
