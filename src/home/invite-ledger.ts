/** The invites that a home has issued, a file for each. It holds no secret. */
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { libraryError } from '../protocol/errors.ts'
import type { Terms } from '../trust/invites.ts'
import { issuedSchema, type Issued } from '../trust/issued.ts'
import { readIfPresent, unlessMissing, writePrivateFile } from './files.ts'

export class InviteLedger {
  private readonly folder: string

  constructor(folder: string) {
    this.folder = folder
  }

  async add(terms: Terms): Promise<void> {
    const text = `${JSON.stringify(issuedSchema.parse({ ...terms, invite: terms.id }), null, 2)}\n`
    await writePrivateFile(join(this.folder, `${terms.id}.json`), text, { replace: false })
  }

  async read(): Promise<Issued[]> {
    const files = (await unlessMissing(readdir(this.folder))) ?? []
    const issued: Issued[] = []
    for (const name of files.filter((file) => /^[0-9a-f]{16}\.json$/.test(file))) {
      const file = join(this.folder, name)
      try {
        issued.push(issuedSchema.parse(JSON.parse((await readIfPresent(file)) ?? '')))
      } catch (cause) {
        const message = `Cannot read ${file}. Restore or delete it: the invite that it describes works either way.`
        throw libraryError('STORE_DAMAGED', message, { cause })
      }
    }
    return issued
  }
}
