/** Collects a trace. It follows the trace from node to node, and asks the whole team only where that may miss a part. */
import type { Caller } from '../../delivery/calling/caller.ts'
import { idPrefixOf } from '../../delivery/tasks/task-record.ts'
import { messageOf, ReachError } from '../../protocol/errors.ts'
import { DAY, limits, SECOND } from '../../protocol/limits.ts'
import { partnerIn } from '../../protocol/names.ts'
import type { Archive } from './archive.ts'
import { traceIdOf, type SpanRecord } from './records.ts'
import { partSchema, type Trace, type Who } from './schemas.ts'
import { timelineOf, type Told } from './timeline.ts'
import { formatMs } from './wording.ts'

/** Each may cost a handshake. */
const ASKED_AT_ONCE = 64
const PER_NODE_MS = 2 * SECOND
const NAMES_SHOWN = 5

export interface Search {
  id: string
  everywhere: boolean
  waitMs: number
}

/** The teammates that a record names, each with the call of which it should know. */
function leadsOf({ caller, steps }: SpanRecord): Who[] {
  const sent = steps.flatMap(({ type, peer, agent = '' }) => (type === 'sent' && peer ? { id: peer, agent } : []))
  return (caller ? [{ id: caller.id, agent: caller.agent }] : sent).filter(({ agent }) => !partnerIn(agent))
}

export class Gathering {
  private readonly caller: Caller
  private readonly signal: AbortSignal
  private readonly search: Search
  private readonly endsAt: number
  private readonly seen = new Set<string>()
  private readonly involved = new Set<string>()
  private readonly waiting: Who[] = []
  private readonly parts: Told[] = []
  private readonly unasked: Trace['unasked'] = []
  private traceId: string
  private room: number = limits.traces.spansPerTrace

  constructor(caller: Caller, search: Search, signal: AbortSignal) {
    this.caller = caller
    this.signal = signal
    this.search = search
    this.traceId = search.id
    this.endsAt = caller.node.clock.now() + search.waitMs
  }

  async run(archive: Archive): Promise<Trace> {
    const { id, everywhere } = this.search
    const { id: self, agent } = this.caller.node.self.principal
    this.seen.add(self)
    this.take({ ...(await archive.partOf(id)), node: { id: self, agent } })
    this.add(this.originsOf(id))
    await this.askAll()
    if (everywhere || this.mayLackParts()) {
      this.add(this.team().filter(({ isListed }) => isListed))
      await this.askAll()
    }
    // With nothing to go on, any node that is away may be the one.
    const isUnknown = this.records().length === 0
    if (isUnknown) this.add(this.team().filter(({ hasLeft }) => !hasLeft))
    await this.askAll()
    if (isUnknown && this.records().length === 0) throw this.noSuchTrace()
    const isInvolved = (node: Who) => Number(this.involved.has(node.id))
    return timelineOf(
      this.parts.toSorted((a, b) => (a.node.id < b.node.id ? -1 : 1)),
      this.unasked.toSorted((a, b) => isInvolved(b) - isInvolved(a) || a.agent.localeCompare(b.agent))
    )
  }

  private team(): Array<Who & { isListed: boolean; hasLeft: boolean; incarnation: string }> {
    return [...this.caller.discovery.catalog.all()].map(({ id, listed, manifest: { author, body } }) => ({
      id,
      agent: author.agent,
      isListed: listed && !body.left,
      hasLeft: Boolean(body.left),
      incarnation: body.incarnation
    }))
  }

  /** A call's id ends in its caller's incarnation, and a task's begins with a hash of its sender. */
  private originsOf(id: string): Who[] {
    return this.team().filter((node) => id.slice(12) === node.incarnation || id.startsWith(idPrefixOf(node.id)))
  }

  private records(): SpanRecord[] {
    return this.parts.flatMap(({ records }) => records)
  }

  /** A trace that began elsewhere, passed through a token or has a gap may go on at any node. */
  private mayLackParts(): boolean {
    const records = this.records()
    const knows = new Set(this.parts.flatMap(({ node, records: own }) => own.map(({ id }) => node.id + id)))
    return (
      !records.some(({ id, kind }) => kind !== 'job' && id === this.traceId) ||
      records.some(({ steps }) => steps.some(({ type }) => type === 'delegated' || type === 'skipped')) ||
      records.some((record) => leadsOf(record).some(({ id }) => !knows.has(id + record.id)))
    )
  }

  private add(nodes: Who[]): void {
    for (const { id, agent } of nodes) {
      if (!this.seen.has(id)) this.waiting.push({ id, agent })
      this.seen.add(id)
    }
  }

  private take(told: Told): void {
    const [first] = told.records
    if (first && this.traceId === this.search.id) this.traceId = traceIdOf(first)
    const ours = told.records.filter((record) => traceIdOf(record) === this.traceId)
    const records = ours.slice(0, this.room)
    this.room -= records.length
    this.parts.push({ ...told, records, isCut: told.isCut || records.length < ours.length })
    const leads = records.flatMap(leadsOf)
    for (const { id } of leads) this.involved.add(id)
    this.add(leads)
  }

  private async askAll(): Promise<void> {
    const asking = new Set<Promise<unknown>>()
    while (this.waiting.length + asking.size > 0) {
      for (const node of this.waiting.splice(0, ASKED_AT_ONCE - asking.size)) {
        const asked: Promise<unknown> = this.ask(node).then(() => asking.delete(asked))
        asking.add(asked)
      }
      await Promise.race(asking)
    }
  }

  private async ask(node: Who): Promise<void> {
    const { caller, signal, traceId } = this
    const entry = caller.discovery.catalog.get(node.id)
    const timeoutMs = Math.ceil(Math.min(PER_NODE_MS, this.endsAt - caller.node.clock.now()))
    const excuse = (reason: string) => void this.unasked.push({ ...node, reason })
    if (entry?.manifest.body.left) return excuse('it has shut down')
    if (!entry?.listed) return excuse('it is down, or out of reach')
    if (timeoutMs <= 0) return excuse('there was no time left')
    try {
      const options = { to: node.id, timeoutMs, signal, waitForProvider: false }
      const part = partSchema.safeParse(await caller.call('reach.trace.part', { id: traceId }, options)).data
      if (!part) return excuse('its answer could not be read')
      this.take({ ...part, node })
      // It was asked by a task's id, which it need not know, though it may have a part of that task's trace.
      if (traceId !== this.traceId && part.records.length === 0) {
        this.parts.pop()
        this.waiting.push(node)
      }
    } catch (error) {
      const code = error instanceof ReachError ? error.code : undefined
      if (code === 'DENIED') excuse('that needs the operator role')
      else if (code === 'DEADLINE') excuse(`it gave no answer within ${formatMs(timeoutMs)}`)
      else excuse(code === 'UNREACHABLE' ? 'it is down, or out of reach' : messageOf(error))
    }
  }

  private noSuchTrace(): ReachError {
    const { recent, shelved, keptMs } = limits.traces
    const { parts, unasked } = this
    const shortestMs = parts.reduce((least, { remembersMs = Infinity }) => Math.min(least, remembersMs), Infinity)
    const busiest = shortestMs === Infinity ? '' : `, which on the busiest is ${formatMs(shortestMs)} of them`
    const names = unasked.slice(0, NAMES_SHOWN).map(({ agent, reason }) => `"${agent}" (${reason})`)
    const more = unasked.length > NAMES_SHOWN ? `, and ${unasked.length - NAMES_SHOWN} more` : ''
    const origin = unasked.find((node) => this.originsOf(this.search.id).some(({ id }) => id === node.id))
    const why = origin
      ? `It began at "${origin.agent}", whose data folder holds its tasks: start that again, or reach it. Otherwise`
      : 'The id is wrong, or'
    const message =
      `No trace or task ${this.search.id} is known to the ${parts.length} ${parts.length === 1 ? 'node' : 'nodes'} asked. ` +
      `${why} it has expired: a node keeps its last ${recent} successful calls until it stops${busiest}, ` +
      `and its last ${shelved} failures and ${shelved} tasks for up to ${keptMs / DAY} days.` +
      (names.length > 0 ? ` Could not ask ${names.join(', ')}${more}.` : '')
    return new ReachError('NO_SUCH_TRACE', message, { final: true, outcome: 'not-run' })
  }
}
