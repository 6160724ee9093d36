import { randomBytes } from 'node:crypto'
import { mkdir, readdir, rm, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'

const PIECE_BYTES = 1024 * 1024
const SPARE_PIECES = 4

/**
 * Throws unless the disk takes what opening the folder would write: its logs again, as tables. It really writes that
 * much, since quotas and failing disks do not show in the free space.
 */
export async function checkRoomToOpen(folder: string): Promise<void> {
  const logs = (await readdir(folder)).filter((file) => file.endsWith('.log'))
  const sizes = await Promise.all(logs.map(async (log) => (await stat(join(folder, log))).size))
  const pieces = SPARE_PIECES + sizes.reduce((sum, size) => sum + size, 0) / PIECE_BYTES
  const piece = randomBytes(PIECE_BYTES)
  const probe = join(folder, 'probe')
  try {
    await mkdir(probe, { recursive: true })
    for (let count = 0; count < pieces; count++) await writeFile(join(probe, String(count)), piece, { flush: true })
  } finally {
    await rm(probe, { recursive: true, force: true })
  }
}
