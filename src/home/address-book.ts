/** How the nodes of one home find each other with no set-up: each keeps a file with its addresses while it runs. */
import { readdir, rm } from 'node:fs/promises'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { z } from 'zod'
import { PEER_ID } from '../protocol/names.ts'
import type { PeerHint } from '../protocol/ports.ts'
import { errnoOf, readIfPresent, writePrivateFile } from './files.ts'

const cardSchema = z.object({ addresses: z.array(z.string()), host: z.string(), pid: z.int().positive() })

export class AddressBook {
  private readonly folder: string
  private ownFile: string | undefined
  private work: Promise<unknown> = Promise.resolve()

  constructor(nodesFolder: string) {
    // No agent's name begins with a dot.
    this.folder = join(nodesFolder, '.addresses')
  }

  /** Writes before it reads, so that of two nodes that start together, at least one sees the other. */
  meet(self: PeerHint, isKnown: (id: string) => boolean): Promise<PeerHint[]> {
    const met = this.work.then(async () => {
      const list = () => readdir(this.folder).catch((): string[] => [])
      if (!this.ownFile || !(await list()).includes(self.id)) {
        this.ownFile = join(this.folder, self.id)
        const card = { addresses: self.addresses, host: hostname(), pid: process.pid }
        await writePrivateFile(this.ownFile, JSON.stringify(card), { replace: true, sync: false })
      }
      const strangers = (await list()).filter((id) => PEER_ID.test(id) && id !== self.id && !isKnown(id))
      return (await Promise.all(strangers.map((id) => this.read(id)))).flat()
    })
    // A home that cannot be written leaves a node with its seeds.
    return (this.work = met.catch(() => []))
  }

  /** How many nodes are running. */
  async count(): Promise<number> {
    const ids = (await readdir(this.folder).catch((): string[] => [])).filter((id) => PEER_ID.test(id))
    return (await Promise.all(ids.map((id) => this.read(id)))).flat().length
  }

  async leave(): Promise<void> {
    await this.work
    if (this.ownFile) await rm(this.ownFile, { force: true }).catch(() => {})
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
