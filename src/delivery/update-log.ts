/** A task's updates on disk, in batches. Its provider keeps one for each run, and its sender one for them all. */
import { z } from 'zod'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import type { Retained } from './retained.ts'

export const PROGRESS = 0
export const QUESTION = 1
/** Only in the sender's log: the updates before this belong to a run that did not finish. */
export const RESTART = 2

const entrySchema = z.tuple([z.literal([PROGRESS, QUESTION, RESTART]), bytesSchema])
const batchSchema = z.array(entrySchema)
export type Entry = z.infer<typeof entrySchema>

/** Keeps the place of an update that the policy withholds. No value is encoded as no bytes. */
export const WITHHELD: Entry = [PROGRESS, new Uint8Array()]
export const isWithheld = (kind: Entry[0], body: Uint8Array) => kind === PROGRESS && body.length === 0

/** What an update counts for in a window, so that empty ones cannot pile up without bound. */
export const weightOf = (body: Uint8Array) => body.length + 128

const numbered = (count: number) => String(count).padStart(12, '0')

export class UpdateLog {
  readonly run: number
  /** How many entries can be read. */
  count: number
  private readonly retained: Retained
  private readonly folder: string

  constructor(retained: Retained, name: string, run = 0, count = 0) {
    this.retained = retained
    this.folder = `updates/${name}/`
    this.run = run
    this.count = count
  }

  /** One at a time. It needs no sync of its own: the task's outcome is synced after it. */
  async append(entries: Entry[], keepMs: number): Promise<void> {
    const size = entries.reduce((sum, [, body]) => sum + body.length + 4, 0)
    // Named by its end, so that the batch that holds any position is the next one.
    await this.retained.put(this.folder + numbered(this.count + entries.length), entries, { size, keepMs, sync: false })
    this.count += entries.length
  }

  /** Some entries from `position` on, and the position after them. None, at the end. */
  async read(position: number): Promise<{ entries: Entry[]; next: number }> {
    const { found, last } = await this.retained.list(this.folder, numbered(position), 1, batchSchema)
    if (last === undefined) return { entries: [], next: position }
    const next = Number(last)
    return found[0] ? { entries: found[0].value.slice(position - next), next } : this.read(next)
  }

  async clear(): Promise<void> {
    for (let after: string | undefined = ''; after !== undefined;) {
      const { found, last } = await this.retained.list(this.folder, after, 8, z.unknown())
      await Promise.all(found.map(({ key, receipt }) => this.retained.delete(key, receipt, { sync: false })))
      after = last as string | undefined
    }
  }
}
