import { rm } from 'node:fs/promises'
import type { Store } from '../../protocol/ports.ts'
import { openLevelStore } from '../../store/level-store.ts'
import { oneAtATime } from '../../protocol/chores.ts'

export type DiskCopy = ReadonlyArray<readonly [string, Uint8Array]>

const EVERYTHING = { from: '', before: '\u{10FFFF}' }

/** One machine's LevelDB folder. Only one holder may have it open, so all who want it take turns. */
export class Disk {
  readonly folder: string
  private store: Store | undefined
  private readonly inTurn = oneAtATime()

  constructor(folder: string) {
    this.folder = folder
  }

  /** With `contents`, they replace all that was there. */
  open(contents?: DiskCopy): Promise<Store> {
    return this.inTurn(async () => {
      if (contents) await rm(this.folder, { recursive: true, force: true })
      const store = (this.store = await openLevelStore(this.folder))
      if (contents) await store.write(contents, { sync: false })
      return store
    })
  }

  /** Writes that LevelDB has been handed still land, as they would in the system's cache. */
  close(): Promise<void> {
    return this.inTurn(async () => {
      await this.store?.close()
      this.store = undefined
    })
  }

  /** Read through LevelDB, since the files of an open folder may change while they are copied. */
  copy(): Promise<DiskCopy> {
    return this.inTurn(async () => {
      const store = this.store ?? (await openLevelStore(this.folder))
      try {
        return await store.range(EVERYTHING)
      } finally {
        if (store !== this.store) await store.close()
      }
    })
  }
}
