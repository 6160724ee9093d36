/** A read-only look at a folder, for the damage that LevelDB would "mend" on opening by deleting data. */
import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { readLogFile } from './log-file.ts'
import { isTableDamaged } from './table-file.ts'

const LOG = /^\d+\.log$/
const TABLE = /^\d+\.(?:ldb|sst)$/
/** The first manifest is written before CURRENT is, and lists nothing. */
const HOLDS_DATA = /^(?:\d+\.(?:log|ldb|sst)|MANIFEST-(?!000001$)\d+)$/
const LOG_NUMBER_TAG = 2

export interface Inspection {
  isNew: boolean
  damage?: string
}

export async function inspect(folder: string): Promise<Inspection> {
  const files = await readdir(folder)
  if (!files.includes('CURRENT') && !files.some((file) => HOLDS_DATA.test(file))) return { isNew: true }
  try {
    return { isNew: false, damage: await findDamage(folder, files) }
  } catch (error) {
    const { code, path } = error as NodeJS.ErrnoException
    if (code !== 'ENOENT') throw error
    return { isNew: false, damage: `${path} is missing` }
  }
}

/** Reads every table, so call it only for a folder that no other process has. */
export async function findDamagedTable(folder: string): Promise<string | undefined> {
  for (const file of await readdir(folder)) {
    if (TABLE.test(file) && isTableDamaged(await readFile(join(folder, file)))) return `${file} fails its checksum`
  }
  return undefined
}

async function findDamage(folder: string, files: string[]): Promise<string | undefined> {
  const manifest = /^(MANIFEST-\d+)\n$/.exec(await readFile(join(folder, 'CURRENT'), 'latin1'))?.[1]
  if (!manifest) return 'CURRENT names no manifest'
  const logs = files.filter((file) => LOG.test(file))
  let neededLog = 0
  for (const file of [manifest, ...logs]) {
    const { records, damagedAt } = readLogFile(await readFile(join(folder, file)))
    if (damagedAt !== undefined) return `${file} is corrupt at byte ${damagedAt}`
    if (file === manifest) neededLog = oldestLogNeeded(records)
  }
  // This also catches a manifest that has lost its end, for which LevelDB would delete the newer tables.
  if (neededLog === 0 || logs.some((log) => Number.parseInt(log, 10) === neededLog)) return undefined
  return `log number ${neededLog}, which ${manifest} needs, is missing`
}

/** Each edit in a manifest begins with that number, as a varint. A store that was never opened needs none: 0. */
function oldestLogNeeded(edits: Buffer[]): number {
  const varint = edits.findLast((edit) => edit[0] === LOG_NUMBER_TAG && edit.length > 8)?.subarray(1)
  if (!varint) return 0
  const digits = varint.subarray(0, varint.findIndex((byte) => byte < 0x80) + 1)
  return digits.reduceRight((number, byte) => number * 0x80 + (byte & 0x7f), 0)
}
