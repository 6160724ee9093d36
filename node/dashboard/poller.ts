/** Asks the team's nodes in turn, on behalf of all open pages. While none is open it asks nothing. */
import { setMaxListeners } from 'node:events'
import type { NodePeers } from 'agent-reach'
import { History } from './history.ts'
import { mergeRows, type ListName } from './lists.ts'
import { Probe, type Asker } from './probe.ts'
import { teamViewOf } from './team-view.ts'
import type { Detail, TeamView } from './view.ts'

export interface Pace {
  /** Between two views, and at least between two questions to one node. */
  everyMs: number
  nodesPerSecond: number
}

export interface Watcher {
  list?: ListName | undefined
  capability?: string | undefined
  show(view: TeamView, detail: Detail): void
}

const PACE: Pace = { everyMs: 2000, nodesPerSecond: 40 }
/** A view's questions are spread over this many ticks. */
const TICKS_PER_VIEW = 8
const MOST_AT_ONCE = 128
/** A node that has not answered is asked this many times less often. */
const FAULT_SLOWDOWN = 3
/** After a pause of this many rounds, what the nodes last said is no longer shown. */
const STALE_ROUNDS = 3

export class Poller {
  private readonly node: Asker
  private readonly pace: Pace
  private readonly onError: (error: unknown) => void
  private readonly watchers = new Set<Watcher>()
  private readonly probes = new Map<string, Probe>()
  private readonly history = new History()
  private readonly closing = new AbortController()
  private known: NodePeers = { peers: [], lost: [], seedFaults: [] }
  private view: TeamView | undefined
  private timer: NodeJS.Timeout | undefined
  private ticks = 0
  private tickedAt = -Infinity
  /** For this many ticks more, each makes a view, as somebody waits for a change. */
  private eagerTicks = 0

  constructor(node: Asker, onError: (error: unknown) => void, pace: Pace = PACE) {
    this.node = node
    this.onError = onError
    this.pace = pace
    setMaxListeners(0, this.closing.signal)
  }

  get watching(): number {
    return this.watchers.size
  }

  /** Returns the function that stops it. */
  watch(watcher: Watcher): () => void {
    if (performance.now() - this.tickedAt > STALE_ROUNDS * this.roundMs) {
      this.view = undefined
      this.probes.clear()
    }
    const isNewList = watcher.list !== undefined && !this.wantedLists().has(watcher.list)
    this.watchers.add(watcher)
    if (isNewList) for (const probe of this.probes.values()) probe.lists.delete(watcher.list!)
    if (isNewList || !this.view) this.hurry()
    if (this.view) watcher.show(this.view, this.detailFor(watcher))
    this.timer ??= setTimeout(() => void this.run(), 0)
    return () => void this.watchers.delete(watcher)
  }

  /** Asks one node, or all, ahead of its turn, though no faster than the pace allows. */
  hurry(id?: string): void {
    for (const probe of this.probes.values())
      if (id === undefined || id === probe.instance.id) probe.askedAt = -Infinity
    this.eagerTicks = TICKS_PER_VIEW / 2
  }

  close(): void {
    this.closing.abort()
    this.watchers.clear()
    clearTimeout(this.timer)
  }

  private get roundMs(): number {
    return Math.max(this.pace.everyMs, (1000 * this.probes.size) / this.pace.nodesPerSecond)
  }

  private wantedLists(): Set<ListName> {
    return new Set([...this.watchers].flatMap(({ list }) => list ?? []))
  }

  private async run(): Promise<void> {
    if (this.watchers.size === 0) return void (this.timer = undefined)
    await this.tick().catch((error: unknown) => this.closing.signal.aborted || this.onError(error))
    if (!this.closing.signal.aborted) this.timer = setTimeout(() => void this.run(), this.pace.everyMs / TICKS_PER_VIEW)
  }

  private async tick(): Promise<void> {
    this.tickedAt = performance.now()
    const isOnBeat = this.ticks++ % TICKS_PER_VIEW === 0
    if (this.eagerTicks-- > 0 || isOnBeat) {
      await this.takeRoll()
      const view = (this.view = teamViewOf(this.node, this.known, this.probes, this.roundMs))
      // Rates need two readings. Until most nodes have had them, a point would show a dip that never was.
      const read = [...this.probes.values()].filter(({ metrics }) => metrics)
      if (isOnBeat && read.filter(({ activity }) => activity).length > read.length / 2)
        this.history.add(Date.now(), view)
      for (const watcher of this.watchers) watcher.show(view, this.detailFor(watcher))
    }
    this.askThoseDue()
  }

  private async takeRoll(): Promise<void> {
    const { node, probes } = this
    this.known = await node.call<NodePeers>('reach.peers', undefined, { to: node.id })
    const all = [{ id: node.id, agent: node.name }, ...this.known.peers, ...this.known.lost]
    const ids = new Set(all.map(({ id }) => id))
    for (const id of probes.keys()) if (!ids.has(id)) probes.delete(id)
    for (const instance of all) if (!probes.has(instance.id)) probes.set(instance.id, new Probe(instance))
    for (const { id } of this.known.lost) probes.get(id)!.forget()
  }

  /** The node's own redialling finds those that it has lost. */
  private askThoseDue(): void {
    const now = performance.now()
    const tickMs = this.pace.everyMs / TICKS_PER_VIEW
    const lost = new Set(this.known.lost.map(({ id }) => id))
    const dueAt = ({ askedAt, fault }: Probe) => askedAt + this.roundMs * (fault ? FAULT_SLOWDOWN : 1) - tickMs / 2
    const idle = [...this.probes.values()].filter(({ isBusy }) => !isBusy)
    const due = idle.filter((probe) => dueAt(probe) <= now && !lost.has(probe.instance.id))
    const room = Math.min((this.pace.nodesPerSecond * tickMs) / 1000, MOST_AT_ONCE - (this.probes.size - idle.length))
    for (const probe of due.toSorted((a, b) => dueAt(a) - dueAt(b) || 0).slice(0, Math.ceil(room))) {
      probe.askedAt = now
      probe.isBusy = true
      void probe.read(this.node, this.wantedLists(), this.closing.signal).finally(() => (probe.isBusy = false))
    }
  }

  private detailFor({ capability, list: name }: Watcher): Detail {
    const history = this.history.of(capability)
    if (name === undefined) return { history }
    const lists = Array.from(this.probes.values(), ({ lists }) => lists.get(name)?.rows)
    const rows = mergeRows(lists.flatMap((list) => list ?? []))
    return { history, list: { name, rows, unasked: lists.filter((list) => !list).length } }
  }
}
