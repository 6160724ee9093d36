/** The demo's agent processes, and the temporary home that they share. */
import { fork, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import type { Role } from './roles.ts'

const isRunning = (child: ChildProcess) => child.exitCode === null && child.signalCode === null

export class Crew {
  readonly home = mkdtempSync(join(tmpdir(), 'reach-demo-'))
  private readonly processes = new Map<string, ChildProcess>()

  constructor() {
    // On exit, so that it also covers a crash and a second Ctrl-C.
    process.once('exit', () => {
      for (const child of this.processes.values()) child.kill('SIGKILL')
      rmSync(this.home, { recursive: true, force: true, maxRetries: 5 })
    })
  }

  /** Resolves once the agent provides its capability. */
  async start(role: Role, name: string): Promise<void> {
    const child = fork(new URL('agent.js', import.meta.url), [role, name], {
      env: { ...process.env, REACH_HOME: this.home },
      // Out of reach of the terminal's Ctrl-C, which would otherwise look like a crash.
      detached: true,
      stdio: ['ignore', 'ignore', 'pipe', 'ipc']
    })
    this.processes.set(name, child)
    const died = text(child.stderr!).then((errors) => {
      throw new Error(`The agent ${name} ended before it was ready. ${errors.trim()}`)
    })
    await Promise.race([once(child, 'message'), died])
  }

  pidOf(name: string): number | undefined {
    return this.processes.get(name)?.pid
  }

  /** Resolves once the process is gone. */
  async kill(name: string): Promise<void> {
    const child = this.processes.get(name)
    if (child && isRunning(child) && child.kill('SIGKILL')) await once(child, 'exit')
  }

  async killAll(): Promise<void> {
    await Promise.all(Array.from(this.processes.keys(), (name) => this.kill(name)))
  }
}
