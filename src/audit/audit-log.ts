/** One node's record of refusals, partners' calls, administrative changes and approvals. It holds no inputs of calls. */
import { z } from 'zod'
import type { Job } from '../delivery/providing/job.ts'
import { Chores, oneAtATime } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { setWithin } from '../protocol/collections.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError, messageOf } from '../protocol/errors.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { under } from '../protocol/journal.ts'
import { limits, MINUTE, SECOND } from '../protocol/limits.ts'
import type { Change } from '../protocol/ports.ts'
import { isOperatorOf } from '../protocol/principal.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import { decodeValue } from '../protocol/values.ts'
import { aboutJob, auditEntrySchema, entryFor, OWN_TEAM, sourceOf } from './entries.ts'
import type { About, AuditEntry, AuditKind } from './entries.ts'
import { Shelves } from './shelves.ts'

const SYNC_WITHIN_MS = SECOND
const TEXT_LENGTH = 400
/** What one source may add, of one kind. Past this, its entries are folded into counts. */
const SINGLY = { calls: 6, perMs: MINUTE, burst: 100 }
const FOLDS_PER_MINUTE = 8
const REST = 'Others, too many to list.'

const rowSchema = z.tuple([z.string(), auditEntrySchema])

interface Row {
  source: string
  entry: AuditEntry
  /** Given when it is first written. */
  number?: number
}

interface Pace {
  bucket: TokenBucket
  folds: Map<string, Row>
  foldsSince: number
}

function describeInput({ request: { body } }: Job): string {
  try {
    return (body.length <= TEXT_LENGTH && JSON.stringify(decodeValue(body))) || ''
  } catch {
    return ''
  }
}

export class AuditLog {
  private readonly node: NodeContext
  private readonly chores: Chores
  private readonly prefix: string
  private readonly inTurn = oneAtATime()
  private readonly paces = new Map<string, Pace>()
  private readonly unsaved = new Set<Row>()
  private readonly evicted = new Set<number>()
  /** Read at the first write, so that a long log does not slow the start. */
  private shelves: Shelves | undefined
  private lastNumber = 0
  private isSyncDue = false
  private isFailing = false

  constructor(node: NodeContext) {
    this.node = node
    this.chores = new Chores(node.clock)
    this.prefix = `${node.self.principal.team}/audit/`
  }

  hear(event: ReachEvent): void {
    const [kind, about] = entryFor(event, this.node.roster) ?? []
    if (kind) this.add(kind, event.type, about!)
  }

  add(kind: AuditKind, type: string, about: About): void {
    const source = about.source ?? sourceOf(about.caller)
    const row = source === OWN_TEAM ? this.rowFor(source, kind, type, about) : this.paced(source, kind, type, about)
    // The disk has been failing for long.
    if (this.unsaved.size >= 2 * limits.audit.entries) return
    this.unsaved.add(row)
    this.syncSoon()
  }

  /** An agent may take some actions on its own tasks, and so could flood the log with them. */
  addAction(job: Job): void {
    const source = isOperatorOf(job.caller, this.node.self.principal) ? OWN_TEAM : sourceOf(job.caller)
    this.add('admin', 'operator.action', { ...aboutJob(job), detail: describeInput(job), source })
  }

  /** For an operator's deed. Resolves once it is on disk, and is not logged if that fails. */
  async addNow(kind: AuditKind, type: string, about: About): Promise<void> {
    const row = this.rowFor(OWN_TEAM, kind, type, about)
    this.unsaved.add(row)
    try {
      await this.sync()
    } finally {
      this.unsaved.delete(row)
    }
  }

  /** Oldest first. */
  read(): Promise<AuditEntry[]> {
    return this.inTurn(async () => {
      const rows = [...(await this.stored()), ...this.unsaved].filter(({ number }) => !this.evicted.has(number ?? 0))
      return [...new Map(rows.map((row) => [row.number ?? row, row.entry])).values()]
    })
  }

  async stop(): Promise<void> {
    this.chores.stop()
    await this.sync().catch((error) => this.report(error))
  }

  private rowFor(source: string, kind: AuditKind, type: string, about: About): Row {
    const { caller, peer = caller?.id, traceId, detail = '' } = about
    const texts = { capability: about.capability?.slice(0, TEXT_LENGTH), detail: detail.slice(0, TEXT_LENGTH) }
    const at = this.node.clock.date()
    return { source, entry: { at, kind, type, agent: caller?.agent, peer, traceId, ...texts, count: 1 } }
  }

  /** A row of its own while the source is within its allowance, and otherwise one that counts its likes. */
  private paced(source: string, kind: AuditKind, type: string, about: About): Row {
    const now = this.node.clock.now()
    const name = `${source} ${kind}`
    let pace = this.paces.get(name)
    if (!pace) {
      pace = { bucket: new TokenBucket(SINGLY, now), folds: new Map(), foldsSince: now }
      setWithin(limits.sessions, this.paces, name, pace)
    }
    if (pace.bucket.take(now)) return this.rowFor(source, kind, type, about)
    const { folds } = pace
    if (now - pace.foldsSince >= MINUTE) {
      folds.clear()
      pace.foldsSince = now
    }
    const likeness = `${type} ${about.caller?.agent} ${about.capability}`
    const key = folds.has(likeness) || folds.size < FOLDS_PER_MINUTE ? likeness : REST
    const fold = folds.get(key)
    if (fold) fold.entry.count++
    else folds.set(key, this.rowFor(source, kind, type, key === REST ? { caller: about.caller, detail: REST } : about))
    return folds.get(key)!
  }

  private syncSoon(): void {
    if (this.isSyncDue) return
    this.isSyncDue = true
    this.chores.after(SYNC_WITHIN_MS, () => {
      this.isSyncDue = false
      this.sync().catch((error) => {
        this.report(error)
        this.syncSoon()
      })
    })
  }

  private report(cause: unknown): void {
    const message = `Cannot write the audit log: ${messageOf(cause)}. A restart would lose its latest entries. Check the disk.`
    if (!this.isFailing) this.node.events.problem(libraryError('STORE_FAILED', message, { cause }))
    this.isFailing = true
  }

  private sync(): Promise<void> {
    return this.inTurn(async () => {
      if (this.unsaved.size === 0) return
      this.shelves ??= await this.load()
      const rows = [...this.unsaved]
      const counts = rows.map(({ entry }) => entry.count)
      for (const row of rows) if (row.number === undefined) this.shelve(this.shelves, row, ++this.lastNumber)
      const changes = [
        ...rows.map(({ number, source, entry }): Change => [this.keyOf(number!), pack([source, entry])]),
        ...Array.from(this.evicted, (number): Change => [this.keyOf(number), undefined])
      ]
      await this.node.store.write(changes, { sync: true })
      this.isFailing = false
      this.evicted.clear()
      // A fold may have grown during the write.
      for (const [index, row] of rows.entries()) if (row.entry.count === counts[index]) this.unsaved.delete(row)
    })
  }

  private shelve(shelves: Shelves, row: Row, number: number): void {
    const oldest = shelves.add(row.source, row.entry.kind, (row.number = number))
    if (oldest !== undefined) this.evicted.add(oldest)
  }

  private async load(): Promise<Shelves> {
    const shelves = new Shelves()
    for (const row of await this.stored()) this.shelve(shelves, row, (this.lastNumber = row.number!))
    return shelves
  }

  private async stored(): Promise<Row[]> {
    return (await this.node.store.range(under(this.prefix))).map(([key, bytes]) => {
      const [source, entry] = rowSchema.parse(unpack(bytes))
      return { source, entry, number: Number(key.slice(this.prefix.length)) }
    })
  }

  private keyOf(number: number): string {
    return this.prefix + String(number).padStart(15, '0')
  }
}
