/** The named teams of a test network, and the part of their administrators. */
import * as changes from '../federation/partner-admin.ts'
import { GRANT } from '../federation/records.ts'
import { quote } from '../protocol/errors.ts'
import { SECOND } from '../protocol/limits.ts'
import { isBuiltIn, partnerIn, qualify } from '../protocol/names.ts'
import { Administrator } from '../trust/administrator.ts'
import { lineageOf, pedigreeOf } from '../trust/team-key.ts'
import type { TeamRecord } from '../trust/team-record.ts'
import { mistake } from './arguments.ts'
import type { Backend } from './backend.ts'
import type { NodeHandle } from './node-handle.ts'
import type { Waiting } from './waiting.ts'

/** After this, the nodes that lack a change are taken to be cut off. They learn it when they can. */
const SPREAD_MS = 2 * SECOND
const LOOPBACK = ['127.0.0.0/8']

/** In a history, a named team's agents, capabilities and events all have its name before theirs. */
export function asSeenBy({ agent }: { agent: string }, name: string): string {
  const team = partnerIn(agent)
  const isOwn = typeof name === 'string' && partnerIn(name) === undefined && !isBuiltIn(name)
  return team !== undefined && isOwn ? qualify(team, name) : name
}

export class Teams {
  private readonly backend: Backend
  private readonly nodes: ReadonlyMap<string, NodeHandle>
  private readonly waiting: Waiting
  private readonly administrators = new Map<string, Administrator>()

  constructor(backend: Backend, nodes: ReadonlyMap<string, NodeHandle>, waiting: Waiting) {
    this.backend = backend
    this.nodes = nodes
    this.waiting = waiting
  }

  members(team: string | undefined): NodeHandle[] {
    return [...this.nodes.values()].filter((node) => node.team === team)
  }

  /** Whether the viewer's `find` should show a provider's capability. */
  shows(viewer: NodeHandle, provider: NodeHandle, capability: string): boolean {
    if (viewer.team === provider.team) return true
    const records = this.administrators.get(provider.team ?? '')?.records
    const granted = viewer.team === undefined ? undefined : records?.get(GRANT, this.idOf(viewer.team))
    return granted?.capabilities.includes(capability) ?? false
  }

  /** Each card has the address of its team's first node. */
  async federate(first: string, second: string): Promise<void> {
    if (first === second) throw mistake(`\`federate\` takes two teams, and was given ${quote(first)} twice.`)
    for (const team of [first, second]) this.runningIn(team)
    const add = async (team: string, other: string) => {
      const lineage = lineageOf(pedigreeOf(this.backend.teamKey(other)))
      const addresses = [await this.members(other)[0]!.machine.address]
      const card = { team: lineage[0]!, teamName: other, lineage, addresses }
      await this.change(team, (admin) => changes.addPartner(admin, other, card, LOOPBACK))
    }
    await Promise.all([add(first, second), add(second, first)])
  }

  /** Hands the records to one running node, as an operator would, and lets them spread. */
  async change(team: string, sign: (admin: Administrator) => TeamRecord[]): Promise<void> {
    const [first] = this.runningIn(team)
    const admin =
      this.administrators.get(team) ??
      new Administrator(first!.unwatched, { key: this.backend.teamKey(team), date: () => 0 })
    this.administrators.set(team, admin)
    const records = sign(admin)
    for (const record of records) admin.records.put(record)
    // All of them, in case the node that had the earlier ones has lost its disk.
    for (const { bytes } of admin.records.all()) first!.roster!.own.take(bytes)
    const hasAll = ({ roster, state }: NodeHandle) =>
      state !== 'running' ||
      records.every(({ kind, name, version }) => (roster!.own.latest(kind, name)?.version ?? -1) >= version)
    await this.waiting.within(
      SPREAD_MS,
      first!.roster!.saved().catch(() => {})
    )
    await this.waiting.poll(SPREAD_MS, () => this.members(team).every(hasAll))
  }

  private idOf(team: string): string {
    return this.administrators.get(team)?.records.team ?? ''
  }

  private runningIn(team: string): NodeHandle[] {
    const running = typeof team === 'string' ? this.members(team).filter(({ state }) => state === 'running') : []
    if (running.length > 0) return running
    throw mistake(`No node of the team ${quote(team)} is running. Add one with the option \`team\`.`)
  }
}
