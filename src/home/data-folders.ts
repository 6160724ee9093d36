/** Which data folder a node takes. */
import { join, resolve } from 'node:path'
import { ReachError } from '../protocol/errors.ts'
import { under } from '../protocol/journal.ts'
import type { Store } from '../protocol/ports.ts'
import { openLevelStore } from '../store/level-store.ts'
import { namesIn } from './files.ts'

/** The inbox, and the outbox's tasks that are due and delayed. */
const UNFINISHED = { 'inbox/': 'received', 'queue/': 'sent', 'delayed/': 'sent' } as const

/** What a folder holds, the most pressing first. A key's record may be a keyed task's outcome, collected or not. */
const RANK = { unfinished: 0, uncollected: 1, keys: 2, nothing: 3 }

export interface DataFolder {
  dir: string
  store: Store
}

export async function openFolder(dir: string): Promise<DataFolder> {
  return { dir: resolve(dir), store: await openLevelStore(resolve(dir, 'store')) }
}

/** So starting one script twice gives two instances, and each restart gets an earlier one's identity and work back. */
export async function openFreeFolder(parent: string, team: string): Promise<DataFolder> {
  const names = await namesIn(parent)
  const numbers = names.filter((name) => /^[1-9]\d*$/.test(name)).map(Number)
  const used = numbers.toSorted((a, b) => a - b).map((number) => join(parent, String(number)))
  if (used.length > 1) {
    const ranks = new Map<string, number>()
    for (const dir of used) {
      // A damaged folder is reported when its turn comes below, and keeps nobody from a sound one.
      const folder = await openFolder(dir).catch(() => undefined)
      const rank = folder ? await rankOf(folder.store, team).catch(() => RANK.nothing) : RANK.nothing
      if (folder && rank === RANK.unfinished) return folder
      await folder?.store.close().catch(() => {})
      ranks.set(dir, rank)
    }
    // A node that starts at the same time may be only looking into one, so they are tried once more than new ones.
    for (const dir of used.toSorted((a, b) => ranks.get(a)! - ranks.get(b)!)) {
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

export async function unfinishedIn(store: Store, team: string): Promise<Array<'received' | 'sent'>> {
  const kinds = new Set<'received' | 'sent'>()
  for (const [folder, kind] of Object.entries(UNFINISHED)) {
    if ((await store.range({ ...under(`${team}/${folder}`), limit: 1 })).length > 0) kinds.add(kind)
  }
  return [...kinds]
}

async function rankOf(store: Store, team: string): Promise<number> {
  const firstKey = async (bounds: { from: string; before: string }) =>
    (await store.range({ ...bounds, limit: 1 }))[0]?.[0]
  if ((await unfinishedIn(store, team)).length > 0) return RANK.unfinished
  if (await firstKey(under(`${team}/dead/`))) return RANK.uncollected
  const keys = under(`${team}/key/`)
  let key = await firstKey(keys)
  if (!key) return RANK.nothing
  // A task's own key, "t-…", lasts until its sender has the outcome. Each calling agent's keys are in one folder.
  while (key) {
    const agent = under(key.slice(0, key.lastIndexOf('/') + 1))
    if (await firstKey({ from: `${agent.from}t-`, before: `${agent.from}t.` })) return RANK.uncollected
    key = await firstKey({ from: agent.before, before: keys.before })
  }
  return RANK.keys
}
