/** Which data folder a node takes. */
import { readdir } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { ReachError } from '../protocol/errors.ts'
import { under } from '../protocol/journal.ts'
import type { Store } from '../protocol/ports.ts'
import { openLevelStore } from '../store/level-store.ts'

/** The inbox, and the outbox's tasks that are due and delayed. */
const UNFINISHED = ['inbox/', 'queue/', 'delayed/']

export interface DataFolder {
  dir: string
  store: Store
}

export async function openFolder(dir: string): Promise<DataFolder> {
  return { dir: resolve(dir), store: await openLevelStore(resolve(dir, 'store')) }
}

/** So starting one script twice gives two instances, and each restart gets an earlier one's identity and work back. */
export async function openFreeFolder(parent: string, team: string): Promise<DataFolder> {
  const names = await readdir(parent).catch((): string[] => [])
  const numbers = names.filter((name) => /^[1-9]\d*$/.test(name)).map(Number)
  const used = numbers.toSorted((a, b) => a - b).map((number) => join(parent, String(number)))
  if (used.length > 1) {
    for (const dir of used) {
      // A damaged folder is reported when its turn comes below, and keeps nobody from a sound one.
      const folder = await openIfUnfinished(dir, team).catch(() => undefined)
      if (folder) return folder
    }
    // A node that starts at the same time may be only looking into one, so they are tried once more than new ones.
    for (const dir of used) {
      const folder = await openIfFree(dir)
      if (folder) return folder
    }
  }
  for (let number = 1; ; number++) {
    const folder = await openIfFree(join(parent, String(number)))
    if (folder) return folder
  }
}

async function openIfFree(dir: string): Promise<DataFolder | undefined> {
  try {
    return await openFolder(dir)
  } catch (error) {
    if (error instanceof ReachError && error.code === 'STORE_LOCKED') return undefined
    throw error
  }
}

async function openIfUnfinished(dir: string, team: string): Promise<DataFolder | undefined> {
  const folder = await openFolder(dir)
  let hasWork = false
  try {
    const firsts = UNFINISHED.map((name) => folder.store.range({ ...under(`${team}/${name}`), limit: 1 }))
    hasWork = (await Promise.all(firsts)).flat().length > 0
    return hasWork ? folder : undefined
  } finally {
    if (!hasWork) await folder.store.close()
  }
}
