import { randomUUID } from 'node:crypto'
import { link, mkdir, open, readdir, readFile, rename, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import { syncName } from '../store/sync-name.ts'

export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code
}

/** None, if the folder is missing or cannot be read. */
export function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => [])
}

/** Nothing, if there is no such file or folder. Any other fault is thrown. */
export function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) => (errnoOf(error) === 'ENOENT' ? undefined : Promise.reject(error)))
}

/** `TextDecoder` drops the byte-order mark that some editors add. */
export async function readIfPresent(path: string): Promise<string | undefined> {
  const bytes = await unlessMissing(readFile(path))
  return bytes && new TextDecoder().decode(bytes)
}

/** Readers see all of the text or none. Without `replace`, returns false if another writer came first. */
export async function writePrivateFile(
  path: string,
  text: string | Uint8Array,
  { replace, sync = true }: { replace: boolean; sync?: boolean }
): Promise<boolean> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
  const draft = `${path}.${randomUUID()}.tmp`
  try {
    const file = await open(draft, 'wx', 0o600)
    try {
      await file.writeFile(text)
      if (sync) await file.sync()
    } finally {
      await file.close()
    }
    await (replace ? rename : link)(draft, path)
    if (sync) await syncName(path)
    return true
  } catch (error) {
    if (errnoOf(error) === 'EEXIST') return false
    throw error
  } finally {
    await rm(draft, { force: true })
  }
}
