/** All the bridges of a node, from start through reloads to the end. */
import { isDeepStrictEqual } from 'node:util'
import { Interrupted } from '../failure.ts'
import type { Connect } from './bridge.ts'
import { LOADERS, type BridgesSettings, type Kind } from './kinds.ts'
import type { CommonSettings } from './settings.ts'
import { Supervisor, type Surroundings } from './supervisor.ts'

export class Bridges {
  private readonly surroundings: Omit<Surroundings, 'name'>
  private readonly running = new Map<string, Supervisor>()
  private readonly retiring = new Set<Supervisor>()

  constructor(surroundings: Omit<Surroundings, 'name'>) {
    this.surroundings = surroundings
  }

  /** False if there are bridges, and none is connected. */
  get isReady(): boolean {
    return this.running.size === 0 || [...this.running.values()].some(({ isConnected }) => isConnected)
  }

  /** A bridge whose settings are the same is left alone. If it throws, nothing has changed. */
  async apply(all: BridgesSettings = {}): Promise<void> {
    const wanted = new Map<string, { name: string; settings: CommonSettings; connect: Connect<CommonSettings> }>()
    for (const [kind, byName = {}] of Object.entries<Record<string, CommonSettings> | undefined>(all)) {
      for (const [name, settings] of Object.entries(byName)) {
        const connect = (await LOADERS[kind as Kind]()) as Connect<CommonSettings>
        wanted.set(`${kind} bridge ${name}`, { name, settings, connect })
      }
    }
    for (const [label, bridge] of this.running) {
      if (isDeepStrictEqual(bridge.settings, wanted.get(label)?.settings)) continue
      this.running.delete(label)
      this.retiring.add(bridge)
      void bridge.retire().then(() => this.retiring.delete(bridge))
    }
    for (const [label, { name, settings, connect }] of wanted) {
      if (this.running.has(label)) continue
      const log = (line: string) => this.surroundings.log(line.replace(/^(error: |warning: )?/, `$&${label}: `))
      this.running.set(label, new Supervisor(connect, settings, { ...this.surroundings, name, log }))
    }
  }

  /** Resolves once each bridge that is `required` has connected, and rejects if one cannot. */
  async started(stop?: AbortSignal): Promise<void> {
    const required = [...this.running].filter(([, { settings }]) => settings.required)
    if (required.length === 0) return
    const giveUp = () => void this.close()
    if (stop?.aborted) giveUp()
    stop?.addEventListener('abort', giveUp)
    await Promise.all(
      required.map(async ([label, { firstFault }]) => {
        const fault = await firstFault
        if (fault === undefined) return
        if (stop?.aborted) throw new Interrupted(`Stopped while the ${label} was starting.`)
        giveUp()
        throw new Error(`The ${label} did not start. ${fault}`)
      })
    ).finally(() => stop?.removeEventListener('abort', giveUp))
  }

  /** Call it after `node.close`, whose drain needs the other side. */
  async close(): Promise<void> {
    await Promise.all([...this.running.values(), ...this.retiring].map((bridge) => bridge.stop()))
  }
}
