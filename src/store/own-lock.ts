/**
 * LevelDB refuses a second open within one process, but closes its lock file to do so, and POSIX then drops the lock
 * that the first one holds. So it must never be asked, from any thread or any copy of this package.
 */
import { fstatSync, readdirSync, statSync } from 'node:fs'
import { mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

/** A mark that outlasts this was left by a dead process with the same id, as in a container. */
const STALE_AFTER_MS = 10_000
const RETRY_MS = 5

/** Windows locks belong to a handle, so there LevelDB can be asked. */
export function isOpenInThisProcess(folder: string): boolean {
  const lock = statSync(join(folder, 'LOCK'), { bigint: true, throwIfNoEntry: false })
  if (!lock || process.platform === 'win32') return false
  return readdirSync('/dev/fd').some((descriptor) => {
    try {
      const open = fstatSync(Number(descriptor), { bigint: true })
      return open.ino === lock.ino && open.dev === lock.dev
    } catch {
      // It has closed since it was listed, as the listing's own has.
      return false
    }
  })
}

/** Lets one thread of this process at a time look and then open. */
export async function aloneInThisProcess<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const mark = join(folder, `opening-${process.pid}`)
  for (let waitedMs = 0; waitedMs < STALE_AFTER_MS; waitedMs += RETRY_MS) {
    try {
      await mkdir(mark)
      break
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
      await sleep(RETRY_MS)
    }
  }
  try {
    return await work()
  } finally {
    await rm(mark, { recursive: true, force: true })
  }
}
