/** All that a sidecar provides and subscribes to: what its configuration says, and what its agents declare. */
import { resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { ReachError, type ReachNode } from 'agent-reach'
import { messageOf } from '../failure.ts'
import { Adapter, type Log, type Way } from './adapter.ts'
import { CommandWay } from './command-way.ts'
import type { CapabilityConfig, ProvidersConfig, WaySettings } from './config.ts'
import type { Secrets } from '../http/endpoint.ts'
import { EventPosts } from './event-posts.ts'
import { Roster, type Seat } from './roster.ts'
import { UrlWay } from './url-way.ts'

export interface ProvidersOptions {
  /** Gives the secrets with which to sign a post to the agent. */
  secrets: Secrets
  /** Its lines hold text from agents, so it must escape them. */
  log: Log
  /** Where programs run, unless they name another folder. Defaults to the current one. */
  folder?: string | undefined
}

interface Provided {
  adapter: Adapter
  way: Way
  settings: WaySettings | undefined
}

export class Providers {
  private readonly node: ReachNode
  private readonly options: ProvidersOptions
  private readonly events: EventPosts
  private readonly provided = new Map<string, Provided>()
  private readonly rosters = new Map<string, Roster>()
  private configured = new Map<string, CapabilityConfig>()
  private config: ProvidersConfig = {}
  private isClosed = false

  constructor(node: ReachNode, options: ProvidersOptions) {
    this.node = node
    this.options = options
    this.events = new EventPosts(node, options)
  }

  /** False if the configuration names capabilities, and the agent is ready for none of them. */
  get isReady(): boolean {
    return this.configured.size === 0 || [...this.provided.values()].some(({ adapter }) => adapter.isReady)
  }

  /** May be given a new configuration at any time: work under way goes on. If it throws, the old one still holds. */
  apply(config: ProvidersConfig): void {
    try {
      this.become(config)
      this.config = config
    } catch (error) {
      this.become(this.config)
      throw error
    }
  }

  /** Gives an agent a seat for a capability, or takes up the new options of one that has. Throws if they are unsound. */
  seat(name: string, seat: Seat): Roster {
    if (this.isClosed) throw new ReachError('CLOSED', 'This node has stopped.', { outcome: 'not-run' })
    const { url, command } = this.configured.get(name)?.way ?? {}
    if (url ?? command) {
      const message = `"${name}" has a \`${url ? 'url' : 'command'}\` in this node's configuration, which gets its work.`
      throw new ReachError('INVALID_OPTION', message, { outcome: 'not-run' })
    }
    const roster = this.rosterOf(name)
    const isNew = !roster.seats.delete(seat)
    roster.seats.add(seat)
    try {
      this.refresh(name)
    } catch (error) {
      if (isNew) this.unseat(name, seat)
      throw error
    }
    return roster
  }

  unseat(name: string, seat: Seat): void {
    if (!this.rosters.get(name)?.seats.delete(seat)) return
    const wasProvided = this.provided.has(name)
    this.review(name)
    if (wasProvided && !this.provided.has(name)) this.options.log(`${name} is withdrawn: its last agent has gone`)
  }

  /** A seat's capacity or readiness has changed. */
  review(name: string): void {
    try {
      this.refresh(name)
    } catch (error) {
      // The options of an earlier agent now apply, and something else has taken their room or an alias.
      this.options.log(`warning: ${name} keeps its options: ${messageOf(error)}`)
    }
  }

  /** Call it after `node.close`, whose drain needs the agents. */
  close(): void {
    this.isClosed = true
    for (const { adapter } of this.provided.values()) adapter.withdraw()
    this.provided.clear()
    this.events.apply([])
  }

  private become({ capabilities = {}, subscriptions = [] }: ProvidersConfig): void {
    this.configured = new Map(Object.entries(capabilities))
    // Those that go come first, since they may free a name that another now takes as an alias.
    for (const name of [...this.provided.keys()]) if (!this.configured.has(name)) this.refresh(name)
    for (const name of this.configured.keys()) this.refresh(name)
    this.events.apply(subscriptions)
  }

  private rosterOf(name: string): Roster {
    const roster = this.rosters.get(name) ?? new Roster()
    this.rosters.set(name, roster)
    return roster
  }

  private refresh(name: string): void {
    if (this.isClosed) return
    const config = this.configured.get(name)
    const current = this.provided.get(name)
    const roster = this.rosters.get(name)
    if (config || roster?.seats.size) {
      const settings = config?.way
      const way = current && isDeepStrictEqual(current.settings, settings) ? current.way : this.wayFor(name, settings)
      const options = config?.options ?? {}
      current?.adapter.update(options, way)
      const adapter = current?.adapter ?? new Adapter(this.node, name, options, way, this.options.log)
      this.provided.set(name, { adapter, way, settings })
      if (way === roster) roster.lastDefaults = roster.defaults
    } else {
      current?.adapter.withdraw()
      this.provided.delete(name)
      this.rosters.delete(name)
    }
    roster?.advance()
  }

  private wayFor(name: string, settings: WaySettings = {}): Way {
    const { url, command, cwd = '.' } = settings
    const { secrets, log, folder = '.' } = this.options
    if (url) return new UrlWay({ ...settings, url }, secrets)
    return command ? new CommandWay({ ...settings, command, cwd: resolve(folder, cwd) }, log) : this.rosterOf(name)
  }
}
