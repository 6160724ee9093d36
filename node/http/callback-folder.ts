/** The callbacks that are still owed, one file each, beside the tasks that they are for. */
import { readdir, readFile, rm } from 'node:fs/promises'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { writePrivateFile } from 'agent-reach/admin'
import { z } from 'zod'
import { messageOf } from '../failure.ts'

const callbackSchema = z.object({
  /** Also the name of its file. */
  id: z.uuid(),
  task: z.string(),
  url: z.url(),
  isReplay: z.boolean(),
  /** When the task was first seen to have ended, in milliseconds since 1970. */
  endedAt: z.number().optional()
})

export type Callback = z.infer<typeof callbackSchema>

export class CallbackFolder {
  private readonly path: string

  constructor(dataFolder: string) {
    this.path = join(dataFolder, 'callbacks')
  }

  async load(warn: (message: string) => void): Promise<Callback[]> {
    const callbacks: Callback[] = []
    for (const name of existsSync(this.path) ? await readdir(this.path) : []) {
      const file = join(this.path, name)
      try {
        if (name.endsWith('.json')) callbacks.push(callbackSchema.parse(JSON.parse(await readFile(file, 'utf8'))))
        else if (name.endsWith('.tmp')) await rm(file)
      } catch (error) {
        warn(`The callback in "${file}" cannot be read, and is skipped: ${messageOf(error)}`)
      }
    }
    return callbacks
  }

  /** Resolves once it would survive a power cut. */
  async save(callback: Callback): Promise<void> {
    await writePrivateFile(this.fileOf(callback), JSON.stringify(callback), { replace: true })
  }

  remove(callback: Callback): Promise<void> {
    return rm(this.fileOf(callback), { force: true })
  }

  private fileOf({ id }: Callback): string {
    return join(this.path, `${id}.json`)
  }
}
