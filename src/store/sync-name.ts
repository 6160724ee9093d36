import { open } from 'node:fs/promises'
import { dirname } from 'node:path'

/** A file's name is part of its folder, and a power cut can undo its making or renaming until that is synced. */
export async function syncName(path: string): Promise<void> {
  // Windows cannot open a folder, and syncs a file's name with the file.
  const named = process.platform === 'win32' ? await open(path, 'r+') : await open(dirname(path))
  await named.sync().finally(() => named.close())
}
