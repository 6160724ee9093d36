/** How the nodes of one home find each other with no set-up: each keeps a file with its addresses while it runs. */
import { rm } from 'node:fs/promises'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { z } from 'zod'
import { oneAtATime } from '../protocol/chores.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { PeerHint } from '../protocol/ports.ts'
import { errnoOf, namesIn, readIfPresent, writePrivateFile } from './files.ts'

const cardSchema = z.object({ addresses: z.array(z.string()), host: z.string(), pid: z.int().positive() })

export class AddressBook {
  private readonly folder: string
  private ownFile: string | undefined
  private readonly inTurn = oneAtATime()

  constructor(nodesFolder: string) {
    // No agent's name begins with a dot.
    this.folder = join(nodesFolder, '.addresses')
  }

  /** Writes before it reads, so that of two nodes that start together, at least one sees the other. */
  meet(self: PeerHint, isKnown: (id: string) => boolean): Promise<PeerHint[]> {
    const met = this.inTurn(async () => {
      if (!this.ownFile || !(await namesIn(this.folder)).includes(self.id)) {
        this.ownFile = join(this.folder, self.id)
        const card = { addresses: self.addresses, host: hostname(), pid: process.pid }
        await writePrivateFile(this.ownFile, JSON.stringify(card), { replace: true, sync: false })
      }
      return this.running((id) => id !== self.id && !isKnown(id))
    })
    // A home that cannot be written leaves a node with its seeds.
    return met.catch(() => [])
  }

  /** How many nodes are running. */
  async count(): Promise<number> {
    return (await this.running(() => true)).length
  }

  leave(): Promise<void> {
    return this.inTurn(async () => {
      if (this.ownFile) await rm(this.ownFile, { force: true }).catch(() => {})
    })
  }

  private async running(isWanted: (id: string) => boolean): Promise<PeerHint[]> {
    const ids = (await namesIn(this.folder)).filter((id) => PEER_ID.test(id) && isWanted(id))
    return (await Promise.all(ids.map((id) => this.read(id)))).flat()
  }

  private async read(id: string): Promise<PeerHint[]> {
    const file = join(this.folder, id)
    try {
      const { addresses, host, pid } = cardSchema.parse(JSON.parse((await readIfPresent(file)) ?? ''))
      if (host !== hostname() || isRunning(pid)) return [{ id, addresses }]
    } catch {
      // Unreadable, and so as useless as a dead node's. A live node writes its file again.
    }
    await rm(file, { force: true })
    return []
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return errnoOf(error) !== 'ESRCH'
  }
}
