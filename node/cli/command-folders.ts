/**
 * The data folders of an agent's short-lived commands. They lie apart from the agent's own, so that no command takes
 * the identity and the inbox of an instance that is about to restart.
 */
import { readdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { isTaskOf } from 'agent-reach/admin'

const labelOf = (dir: string) => readFile(join(dir, 'peer-id'), 'utf8').catch(() => undefined)

export class CommandFolders {
  private readonly parent: string

  constructor(agentFolder: string) {
    this.parent = join(agentFolder, 'commands')
  }

  numbered(number: number): string {
    return join(this.parent, String(number))
  }

  async all(): Promise<string[]> {
    const names = await readdir(this.parent).catch((): string[] => [])
    return names.filter((name) => /^\d+$/.test(name)).map((name) => join(this.parent, name))
  }

  /** Lets a task's id lead to its folder, with no store opened on the way. */
  async label(dir: string, peer: string): Promise<void> {
    if ((await labelOf(dir)) !== peer) await writeFile(join(dir, 'peer-id'), peer, { flush: true })
  }

  async ofTask(id: string): Promise<string | undefined> {
    for (const dir of await this.all()) {
      const peer = await labelOf(dir)
      if (peer && isTaskOf(peer, id)) return dir
    }
    return undefined
  }
}
